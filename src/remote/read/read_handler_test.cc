#include "remote/read/read_handler.h"

#include <numeric>
#include <thread>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "remote/testing/read_client.h"

namespace millrace::remote {
namespace {

constexpr ReadForm kBothReadForms[] = {ReadForm::kSamples, ReadForm::kStreamedChunks};
constexpr Timestamp kRecentTime = 1'700'000'000'000;

struct TestRead {
  absl::Status Run(const storage::Queryable& source, ReplyWriter write) const {
    InlineExecutor inline_executor;
    return AnswerRead(source, {queries, form}, limits, context,
                      helpers != nullptr ? *helpers : inline_executor, write);
  }

  absl::StatusOr<std::string> Body(const storage::Queryable& source) const {
    std::string body;
    const std::thread::id caller = std::this_thread::get_id();
    MR_TRY(Run(source, [&](std::string_view bytes) {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      body += bytes;
      return absl::OkStatus();
    }));
    return body;
  }

  ReadForm form = ReadForm::kSamples;
  std::vector<ReadQuery> queries = {{}};
  ReadLimits limits;
  storage::ReadContext context;
  Executor* helpers = nullptr;
};

// The part of a query's result that a remote-read reply can represent.
storage::StoreContents ExpectedReply(const storage::Queryable& source, const ReadQuery& query,
                                     ReadForm form) {
  storage::StoreContents contents =
      Must(storage::ReadContents(source, query.selector, query.range));
  std::erase_if(contents, [](const auto& entry) { return entry.second.samples.empty(); });
  for (auto& [labels, series] : contents) {
    series.exemplars.clear();
    for (auto& [time, sample] : series.samples) {
      sample.start_time = kNoStartTime;
      if (sample.histogram && form == ReadForm::kStreamedChunks) {
        sample.histogram = codec::ChunkEssence(*sample.histogram);
      }
    }
  }
  return contents;
}

void ExpectFaithfulReply(const storage::Queryable& source, TestRead read) {
  read.form = ReadForm::kSamples;
  const std::vector<storage::StoreContents> results = ParseSamplesReply(Must(read.Body(source)));
  read.form = ReadForm::kStreamedChunks;
  const std::vector<ReplyFrame> frames = ParseStreamedReply(Must(read.Body(source)));
  ASSERT_EQ(results.size(), read.queries.size());
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_EQ(results[i], ExpectedReply(source, read.queries[i], ReadForm::kSamples));
    EXPECT_EQ(ContentsOfFrames(frames, i), ExpectedReply(source, read.queries[i], read.form));
  }
}

// Makes series of random floats as they are read, and counts its batches.
class NoiseQueryable final : public storage::Queryable {
 public:
  static constexpr size_t kBatchSamples = 1000;

  NoiseQueryable(size_t series, size_t batches_each)
      : series_(series), batches_each_(batches_each) {}

  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher>, TimeRange, const storage::ReadContext&) const override {
    return std::make_unique<List>(*this);
  }
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const storage::ReadContext& /*context*/) const override {
    return std::vector<MetricMetadata>();
  }

  mutable std::atomic<size_t> batches_read = 0;
  size_t damaged_series = SIZE_MAX;

 private:
  struct Iterator final : storage::SeriesIterator {
    explicit Iterator(const NoiseQueryable& owner) : source(owner) {}

    absl::Status Seek(size_t index) override {
      name = LabelsOf(Cat("m", 100'000 + index));
      batch = 0;
      random.seed(index);
      return index == source.damaged_series ? absl::DataLossError("damaged") : absl::OkStatus();
    }
    LabelsView labels() const override { return name.view(); }
    absl::StatusOr<storage::SampleBatchView> Next() override {
      if (batch == source.batches_each_) return storage::SampleBatchView();
      for (size_t i = 0; i < kBatchSamples; ++i) {
        times[i] = kRecentTime + static_cast<Timestamp>(batch * kBatchSamples + i);
        values[i] = random();
      }
      ++batch;
      ++source.batches_read;
      return storage::SampleBatchView{times, values};
    }
    absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
      out.clear();
      return absl::OkStatus();
    }

    const NoiseQueryable& source;
    Labels name;
    size_t batch = 0;
    std::mt19937_64 random;
    Timestamp times[kBatchSamples] = {};
    FloatBits values[kBatchSamples] = {};
  };

  struct List final : storage::SeriesSet {
    explicit List(const NoiseQueryable& owner) : source(owner) {}
    size_t size() const override { return source.series_; }
    std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
      return std::make_unique<Iterator>(source);
    }
    const NoiseQueryable& source;
  };

  const size_t series_;
  const size_t batches_each_;
};

TEST(RemoteRead, AgreesWithASortedMapInBothForms) {
  constexpr Timestamp kStarts[] = {kMinTime, -500, (1 << 28) - 500, kRecentTime, kMaxTime};
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    std::mt19937_64 random(seed);
    const int64_t width = int64_t{1} << (10 + random() % 24);
    const Timestamp start = std::min(kStarts[seed % 5], kMaxTime - width);
    storage::ModelStore store(storage::WithDerivedHints(
        storage::RandomContents(random, random() % 30, {start, start + width})));
    store.max_batch_samples = 1 + random() % 70;
    ExpectFaithfulReply(
        store,
        {.queries = {{}, {SelectorOf("absent")}, {SelectorOf("m1"), {start, start + width / 30}}}});
  }
}

TEST(RemoteRead, KeepsTimesThatAreAllOfTimeApart) {
  storage::ModelStore store;
  for (const Timestamp time : {kMinTime, kMinTime + 1, Timestamp{0}, kMaxTime}) {
    store["floats"].samples[time] = storage::FloatSample(1);
    store["gauges"].samples[time] = storage::HistogramSample({.reset_hint = ResetHint::kGauge});
  }
  ExpectFaithfulReply(store, {});
}

TEST(RemoteRead, TellsApartConstantsThatDifferInOneTimeOrValue) {
  std::mt19937_64 random(1);
  storage::ModelStore store;
  store.max_batch_samples = 1000;
  for (int i = 0; i < 90; ++i) {
    storage::ModelSeries& series =
        store[Cat("m{i=\"", i, "\", long=\"", std::string(i * 3, 'x'), "y\"}")];
    const Timestamp count = 400 + (random() % 8 == 0 ? 1 : 0);
    const Timestamp odd_time = random() % 8 == 0 ? 300 : -1;
    const Timestamp odd_value = random() % 8 == 0 ? 399 : -1;
    const double value = random() % 5;
    for (Timestamp at = 0; at < count; ++at) {
      series.samples[kRecentTime + at * 15'000 + (at == odd_time ? 1 : 0)] =
          storage::FloatSample(at == odd_value ? 0.1 : value);
    }
  }
  ExpectFaithfulReply(store, {});
}

TEST(RemoteRead, CopiesLabelsFromBeyondALongSeries) {
  storage::ModelStore store;
  for (Timestamp at = 0; at < 5000; ++at) {
    store[R"(long_name{i="1", job="the same job"})"].samples[kRecentTime + at] =
        storage::FloatSample(at);
  }
  store[R"(long_name{i="22", job="the same job"})"].samples[1];
  ExpectFaithfulReply(store, {});
}

TEST(RemoteRead, LeavesOutASeriesWithNoSampleInRange) {
  storage::ModelStore store;
  store["up"].samples[5];
  TestRead read{.queries = {{.range = {6, 9}}, {.range = {9, 1}}}};
  EXPECT_EQ(ParseSamplesReply(Must(read.Body(store))), std::vector<storage::StoreContents>(2));
  read.form = ReadForm::kStreamedChunks;
  EXPECT_EQ(Must(read.Body(store)), "");
}

TEST(RemoteRead, StartTimestampsDoNotChangeWhatGoesOut) {
  std::mt19937_64 random(1);
  const storage::ModelStore with(
      storage::WithDerivedHints(storage::RandomContents(random, 30, {100, 900})));
  const storage::ModelStore without(ExpectedReply(with, {}, ReadForm::kSamples));
  for (const ReadForm form : kBothReadForms) {
    EXPECT_EQ(Must(TestRead{form}.Body(with)), Must(TestRead{form}.Body(without)));
  }
}

TEST(RemoteRead, TheSampleLimitIsForEachQueryAnsweredAsSamples) {
  const NoiseQueryable source(2, 1);
  EXPECT_OK(TestRead{.queries = {{}, {}}, .limits = {.max_samples = 2000}}.Body(source));
  EXPECT_OK(TestRead{.limits = {.max_samples = 0}}.Body(source));
  EXPECT_OK(TestRead{.form = ReadForm::kStreamedChunks, .limits = {.max_samples = 1}}.Body(source));
  const absl::Status status =
      TestRead{.limits = {.max_samples = 1999}}.Run(source, [](std::string_view) {
        ADD_FAILURE() << "a failed reply of samples writes nothing";
        return absl::OkStatus();
      });
  EXPECT_THAT(status, FailsWith(absl::StatusCode::kOutOfRange, "read-sample-limit"));
}

TEST(RemoteRead, ASeriesIsSplitOnlyWhereItWouldPassTheFrameLimit) {
  const NoiseQueryable source(1, 2);
  const auto frames_within = [&](size_t bytes) {
    const TestRead read{.form = ReadForm::kStreamedChunks, .limits = {.max_frame_bytes = bytes}};
    return ParseStreamedReply(Must(read.Body(source)));
  };
  const std::vector<ReplyFrame> whole = frames_within(50'000'000);
  ASSERT_EQ(whole.size(), 1);
  EXPECT_EQ(frames_within(whole[0].payload_bytes).size(), 1);
  const std::vector<ReplyFrame> split = frames_within(whole[0].payload_bytes - 1);
  ASSERT_EQ(split.size(), 2);
  EXPECT_EQ(split[1].chunks.size(), 1);
  EXPECT_EQ(ContentsOfFrames(split), ContentsOfFrames(whole));
  EXPECT_EQ(frames_within(1).size(), whole[0].chunks.size());
}

TEST(RemoteRead, StreamingNeedsLessMemoryThanItsAnswerAndSamplesKeepToTheBudget) {
  const NoiseQueryable source(400, 3);
  MemoryBudget budget(4 << 20, "--flag");
  TestRead read{.form = ReadForm::kStreamedChunks, .context = {.memory = &budget}};
  std::vector<size_t> sizes;
  ASSERT_OK(read.Run(source, [&](std::string_view bytes) {
    sizes.push_back(bytes.size());
    return absl::OkStatus();
  }));
  EXPECT_GT(std::accumulate(sizes.begin(), sizes.end(), size_t{0}), 9'000'000);
  sizes.pop_back();
  EXPECT_THAT(sizes, testing::Each(testing::AllOf(testing::Ge(64 << 10), testing::Le(1 << 20))));

  read.form = ReadForm::kSamples;
  EXPECT_THAT(read.Body(source), FailsWith(absl::StatusCode::kOutOfRange, "--flag"));
  EXPECT_EQ(budget.used(), 0);
}

TEST(RemoteRead, StreamingStopsWhenTheClientLeaves) {
  const NoiseQueryable source(100'000, 1);
  EXPECT_THAT(TestRead{ReadForm::kStreamedChunks}.Run(
                  source, [](std::string_view) { return absl::UnavailableError("gone"); }),
              FailsWith(absl::StatusCode::kUnavailable, "gone"));
  EXPECT_LT(source.batches_read, 1000);
}

TEST(RemoteRead, StreamingStopsWhenCancelled) {
  const NoiseQueryable source(100'000, 1);
  std::atomic<bool> cancelled = false;
  const TestRead read{.form = ReadForm::kStreamedChunks, .context = {.cancelled = &cancelled}};
  const absl::Status status = read.Run(source, [&](std::string_view) {
    cancelled = true;
    return absl::OkStatus();
  });
  EXPECT_THAT(status, FailsWith(absl::StatusCode::kCancelled, ""));
  EXPECT_LT(source.batches_read, 1000);
}

TEST(RemoteReadConcurrency, HelpersChangeNoByteAndLoseNoError) {
  const std::unique_ptr<Executor> pool = NewThreadPool("read", 3);
  NoiseQueryable source(100, 1);
  for (const ReadForm form : kBothReadForms) {
    const TestRead helped{.form = form, .helpers = pool.get()};
    source.damaged_series = SIZE_MAX;
    EXPECT_TRUE(Must(helped.Body(source)) == Must(TestRead{form}.Body(source)));
    source.damaged_series = 70;
    EXPECT_THAT(helped.Body(source), FailsWith(absl::StatusCode::kDataLoss, "damaged"));
  }
}

TEST(RemoteReadConcurrency, RunsThatPauseInsideASeriesResumeInOrder) {
  const std::unique_ptr<Executor> pool = NewThreadPool("read", 2);
  const NoiseQueryable source(32, 9);
  const TestRead read{.form = ReadForm::kStreamedChunks, .helpers = pool.get()};
  const std::vector<ReplyFrame> frames = ParseStreamedReply(Must(read.Body(source)));
  ASSERT_EQ(frames.size(), 32);
  for (const ReplyFrame& frame : frames) {
    Timestamp next = kRecentTime;
    for (const ReplyChunk& chunk : frame.chunks) {
      EXPECT_EQ(chunk.samples.front().time, next);
      next += static_cast<Timestamp>(chunk.samples.size());
    }
    EXPECT_EQ(next, kRecentTime + 9000);
  }
}

}  // namespace
}  // namespace millrace::remote
