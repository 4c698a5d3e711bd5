#include "db/compaction/partition_writer.h"

#include <numeric>

#include "base/text.h"
#include "db/compaction/series_copier.h"
#include "db/testing/db_fixture.h"
#include "io/files.h"

namespace millrace::db {
namespace {

struct ReadCounts {
  size_t passes = 0;
  size_t visits = 0;
  size_t samples = 0;
};

class CountedSeries final : public storage::SeriesSet {
 public:
  CountedSeries(std::unique_ptr<storage::SeriesSet> series, ReadCounts& counts)
      : series_(std::move(series)), counts_(counts) {}

  size_t size() const override { return series_->size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    ++counts_.passes;
    return std::make_unique<Iterator>(series_->NewIterator(), counts_);
  }

 private:
  struct Iterator final : storage::SeriesIterator {
    Iterator(std::unique_ptr<storage::SeriesIterator> counted, ReadCounts& totals)
        : inner(std::move(counted)), counts(totals) {}

    absl::Status Seek(size_t index) override {
      ++counts.visits;
      return inner->Seek(index);
    }
    LabelsView labels() const override { return inner->labels(); }
    absl::StatusOr<storage::SampleBatchView> Next() override {
      MR_ASSIGN(const storage::SampleBatchView batch, inner->Next());
      counts.samples += batch.size();
      return batch;
    }
    absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
      return inner->ReadExemplars(out);
    }

    std::unique_ptr<storage::SeriesIterator> inner;
    ReadCounts& counts;
  };

  const std::unique_ptr<storage::SeriesSet> series_;
  ReadCounts& counts_;
};

class PartitionWriting : public testing::Test {
 protected:
  static constexpr uint64_t kWholeBlockBytes = 40 << 20;

  void AddDays(std::string_view labels, int first, int count) {
    for (int day = first; day < first + count; ++day)
      model[labels].samples[day * kDayMs] = storage::FloatSample(day);
  }

  // Writes the model with a partition for each day, and checks that the blocks hold just that.
  std::vector<BlockEntry> WriteModel(Timestamp newest, uint64_t max_open_bytes,
                                     uint64_t whole_block_bytes = kWholeBlockBytes) {
    io::SimFileSystem fs(/*seed=*/1);
    EXPECT_OK(io::MakeDirs(fs, io::JoinPath("data", kBlocksDir)));
    uint64_t named = 0;
    const auto name = [&named](Timestamp start) { return BlockName(start, 0, ++named); };
    const auto pause = [] { return absl::OkStatus(); };
    const PartitionedWrite write = {fs,    "data", SpanLayout({kDayMs}), name,
                                    pause, {},     max_open_bytes,       whole_block_bytes};
    counts = {};
    const CountedSeries series(Must(model.Select({}, {}, {})), counts);
    std::vector<BlockEntry> blocks = Must(WritePartitions(write, series, newest, {}, {}));

    storage::ModelStore written;
    const auto cache = block::NewBlockCache(1 << 20);
    for (const BlockEntry& entry : blocks) {
      EXPECT_TRUE(PartitionOf(entry.stats.range.min, kDayMs).Covers(entry.stats.range));
      const BlockFile file(fs, BlockPath("data", entry.name), cache);
      written.Write(Must(storage::ReadContents(file.queryable())));
    }
    EXPECT_EQ(written.contents, model.contents);
    return blocks;
  }

  storage::ModelStore model;
  ReadCounts counts;
};

TEST_F(PartitionWriting, OneSeriesOfYearsAddsNoVisitToTheLiveSeries) {
  for (int i = 0; i < 100; ++i) AddDays(Cat("live{id=\"", i, "\"}"), 256, 1);
  AddDays("history", 0, 257);
  EXPECT_EQ(WriteModel(256 * kDayMs, kWholeBlockBytes).size(), 257);
  EXPECT_EQ(counts.passes, 1 + 256 / kMaxOpenBlocks);
  EXPECT_EQ(counts.visits, 100 + counts.passes);
}

TEST_F(PartitionWriting, ALaterPassVisitsOnlyTheSeriesInItsPartitionsAndStopsAtTheirEnd) {
  model.max_batch_samples = 1;
  AddDays("all", 0, 5);
  AddDays("ends", 0, 1);
  AddDays("ends", 3, 1);
  AddDays("middle", 2, 1);
  EXPECT_EQ(WriteModel(4 * kDayMs, /*max_open_bytes=*/0).size(), 5);
  EXPECT_EQ(counts.passes, 5);
  EXPECT_EQ(counts.visits, 3 + 2 + 1 + 2 + 2);
  EXPECT_EQ(counts.samples, (5 + 2 + 1) + (2 + 2) + 3 + (4 + 1) + (5 + 2));
}

TEST_F(PartitionWriting, ABlockIsBudgetedByWhatItHolds) {
  constexpr uint64_t kBudget = 4 << 20;
  AddDays("small", 0, 9);
  WriteModel(8 * kDayMs, kBudget);
  EXPECT_EQ(counts.passes, 2);

  // With 1.3 MB of labels in each, only two blocks fit.
  for (int i = 0; i < 40; ++i)
    AddDays(Cat("wide{id=\"", i, std::string(32 << 10, 'x'), "\"}"), 0, 8);
  WriteModel(8 * kDayMs, kBudget);
  EXPECT_EQ(counts.passes, 1 + 4);
}

TEST_F(PartitionWriting, ACopierCountsTheTextOfTheLabelsThatItHolds) {
  constexpr size_t kValueBytes = 30'000;
  for (const char letter : {'a', 'b', 'c'})
    AddDays(Cat("up{long='", std::string(kValueBytes, letter), "'}"), 0, 1);
  const auto series = Must(model.Select({}, {}, {}));
  SeriesCopier copier(*series, SpanLayout({kDayMs}), {.range = {0, kDayMs - 1}, .first_start = 0});
  for (size_t i = 0; i < series->size(); ++i) {
    SeriesProgress progress = {i};
    ASSERT_OK(copier.Copy(progress, [] { return absl::OkStatus(); }));
  }
  EXPECT_GE(copier.held_bytes(), 3 * kValueBytes);
}

TEST_F(PartitionWriting, PartitionsThatFitTogetherTakeOnePass) {
  AddDays("up", 7, 2);
  WriteModel(8 * kDayMs, 2 * kWholeBlockBytes);
  EXPECT_EQ(counts.passes, 1);
}

TEST_F(PartitionWriting, AnyNumberOfPassesWritesTheSameData) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    std::mt19937_64 random(seed);
    model.contents = storage::RandomContents(random, 8, {-2 * kDayMs, 10 * kDayMs});
    model["up"].samples[kMinTime] = storage::FloatSample(1);
    model["only_exemplar"].exemplars.insert({3 * kDayMs, ToBits(1.0), LabelsOf(R"({id="t"})")});
    model.max_batch_samples = 1 + random() % 20;
    WriteModel(10 * kDayMs, /*max_open_bytes=*/1 + seed % 4, /*whole_block_bytes=*/1);
    EXPECT_GT(counts.passes, 1);
  }
}

// Runs of series that have relatives, shared times, exemplars, and data in three spans.
class ParallelWriting : public testing::Test {
 protected:
  void SetUp() override {
    std::mt19937_64 random(1);
    std::vector<double> counts(40);
    for (int id = 0; id < 200; ++id) {
      storage::ModelSeries& series = model[Cat("m{id=\"", 100 + id, "\"}")];
      for (size_t i = id % 7 == 0 ? 5 : 0; i < counts.size(); ++i) {
        counts[i] = id % 4 == 0 ? random() % 100'000 : counts[i] + 1;
        series.samples[(id / 80 + i / 20) % 3 * kDayMs + i * 1000 + id / 4 % 3] =
            storage::FloatSample(counts[i]);
      }
      if (id % 9 == 0) series.exemplars.insert({id * 1000, ToBits(id), {}});
    }
  }

  // The files by name.
  absl::StatusOr<std::map<std::string, std::string>> WriteFiles(size_t threads,
                                                                uint64_t open_blocks) {
    EXPECT_OK(io::MakeDirs(fs, dir));
    uint64_t named = 0;
    const auto name = [&named](Timestamp start) { return BlockName(start, 0, ++named); };
    const auto pause = [this] {
      return ++pauses == failing_pause ? absl::AbortedError("no") : absl::OkStatus();
    };
    PartitionedWrite write = {fs, "data", SpanLayout({kDayMs}), name, pause, {}, open_blocks};
    write.threads = threads;
    const auto series = Must(model.Select({}, {}, {}));
    // So many samples make runs of a few series.
    MR_ASSIGN(const std::vector<BlockEntry> blocks,
              WritePartitions(write, *series, 3 * kDayMs - 1, {}, {}, /*samples=*/30'000'000));
    storage::ModelStore written;
    std::map<std::string, std::string> files;
    for (const BlockEntry& entry : blocks) {
      const std::string path = BlockPath("data", entry.name);
      written.Write(
          Must(storage::ReadContents(*block::OpenBlock(fs, path, block::NewBlockCache(1 << 20)))));
      files[entry.name] = Must(io::ReadFile(fs, path));
      EXPECT_OK(fs.Remove(path));
    }
    EXPECT_EQ(written.contents, model.contents);
    return files;
  }

  const std::string dir = io::JoinPath("data", kBlocksDir);
  io::SimFileSystem fs{/*seed=*/1};
  storage::ModelStore model;
  int pauses = 0;
  int failing_pause = 0;
};

TEST_F(ParallelWriting, AnyNumberOfThreadsWritesTheSameBytes) {
  for (const uint64_t open_blocks : {1, 3}) {
    const auto alone = Must(WriteFiles(1, open_blocks));
    ASSERT_EQ(alone.size(), 3);
    for (const size_t threads : {2, 5, 32})
      EXPECT_TRUE(Must(WriteFiles(threads, open_blocks)) == alone) << threads;
  }
}

// So many labels make each thread start its numbers anew, and fill pages in every run.
TEST_F(ParallelWriting, ManyPagesAndLabelsHaveTheSameBytesToo) {
  std::mt19937_64 random(1);
  for (int id = 0; id < 1200; ++id) {
    storage::ModelSeries& series =
        model[Cat("n{id=\"", id, std::string(700, 'x'), "\",job=\"", id % 7, "\"}")];
    for (Timestamp time = 0; time < 20; ++time)
      series.samples[id % 50 / 49 * kDayMs + time] = storage::FloatSample(random());
  }
  const auto alone = Must(WriteFiles(1, 3));
  EXPECT_TRUE(Must(WriteFiles(3, 3)) == alone);
}

TEST_F(ParallelWriting, AFailureEndsAllThreadsAndLeavesNoFile) {
  for (failing_pause = 1; failing_pause <= 3; ++failing_pause) {
    pauses = 0;
    EXPECT_THAT(WriteFiles(4, 1), FailsWith(absl::StatusCode::kAborted, "no"));
    EXPECT_EQ(pauses, failing_pause);
    EXPECT_THAT(Must(fs.List(dir)), testing::IsEmpty());
  }
}

class MergingBlocks : public testing::Test {
 protected:
  using BlockPointer = std::shared_ptr<const storage::Queryable>;

  BlockPointer WriteBlock(const storage::SeriesSet& series) {
    EXPECT_OK(io::MakeDirs(fs, io::JoinPath("data", kBlocksDir)));
    const auto name = [this](Timestamp start) { return BlockName(start, 0, ++named); };
    const auto pause = [] { return absl::OkStatus(); };
    const std::vector<BlockEntry> blocks =
        Must(WritePartitions({fs, "data", SpanLayout({kDayMs}), name, pause}, series, 0, {}, {}));
    return block::OpenBlock(fs, BlockPath("data", blocks.at(0).name),
                            block::NewBlockCache(1 << 20));
  }

  // Two counters that are related, and one that is not, at `count` seconds from `first`.
  void AddBlock(int first, int count) {
    storage::ModelStore model;
    for (double total = 0; count-- > 0; ++first) {
      model["a"].samples[first * kSecondMs] = storage::FloatSample(total += random() % 1000);
      model["b"].samples[first * kSecondMs] = storage::FloatSample(total + 1);
      model["c"].samples[first * kSecondMs] = storage::FloatSample(random() % 100);
    }
    expected.Write(model.contents);
    inputs.push_back(WriteBlock(*Must(model.Select({}, {}, {}))));
  }

  // Returns the sizes of the last series' chunks.
  std::vector<size_t> MergeAndCheck(const DeletePredicates& deletions = {}) {
    std::vector<storage::MergeInput> merged;
    for (const BlockPointer& input : inputs)
      merged.push_back({Must(input->Select({}, {}, {})), TimeRange(), deletions});
    const BlockPointer block =
        WriteBlock(*Must(storage::Merge(std::move(merged), storage::ResetHints::kAsStored, {})));
    EXPECT_EQ(Must(storage::ReadContents(*block)), expected.contents);
    const auto series = Must(block->Select({}, {}, {}));
    const auto iter = series->NewIterator();
    EXPECT_OK(iter->Seek(2));
    std::vector<size_t> sizes;
    while (const size_t size = Must(iter->Next()).size()) sizes.push_back(size);
    return sizes;
  }

  io::SimFileSystem fs{/*seed=*/1};
  std::mt19937_64 random{1};
  uint64_t named = 0;
  std::vector<BlockPointer> inputs;
  storage::ModelStore expected;
};

TEST_F(MergingBlocks, KeepsLongChunksAndJoinsShortOnes) {
  AddBlock(0, 700);
  AddBlock(700, 200);
  AddBlock(900, 200);
  AddBlock(1100, 650);
  AddBlock(1750, 660);
  EXPECT_THAT(MergeAndCheck(), testing::ElementsAre(700, 400, 650, 660));
}

TEST_F(MergingBlocks, DoesNotCopyAChunkThatIsOverwrittenOrDeletedFrom) {
  AddBlock(0, 1000);
  AddBlock(999, 1);
  AddBlock(1000, 1000);
  AddBlock(1000, 1000);
  AddBlock(2000, 1000);
  const auto deletion = std::make_shared<storage::DeletePredicate>();
  deletion->any_of = {Selector()};
  deletion->range = {2900 * kSecondMs, kMaxTime};
  for (auto& [labels, series] : expected.contents)
    series.samples.erase(series.samples.find(deletion->range.min), series.samples.end());
  MergeAndCheck({deletion});
}

// Millions of samples of one series, a batch at a time.
class LongSeries final : public storage::SeriesSet {
 public:
  static constexpr size_t kBatchSamples = 1 << 16;
  static constexpr size_t kBatches = 40;

  size_t size() const override { return 1; }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return std::make_unique<Iterator>();
  }

 private:
  struct Iterator final : storage::SeriesIterator {
    absl::Status Seek(size_t) override { return absl::OkStatus(); }
    LabelsView labels() const override { return name.view(); }
    absl::StatusOr<storage::SampleBatchView> Next() override {
      if (batches == kBatches) return storage::SampleBatchView();
      std::iota(times.begin(), times.end(), static_cast<Timestamp>(batches++ * kBatchSamples));
      return storage::SampleBatchView{times, values};
    }
    absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
      out.clear();
      return absl::OkStatus();
    }

    const Labels name = LabelsOf("long");
    std::vector<Timestamp> times = std::vector<Timestamp>(kBatchSamples);
    const std::vector<FloatBits> values = std::vector<FloatBits>(kBatchSamples);
    size_t batches = 0;
  };
};

TEST_F(PartitionWriting, ItPausesForFlushesInsideALongSeries) {
  io::SimFileSystem fs(/*seed=*/1);
  ASSERT_OK(io::MakeDirs(fs, io::JoinPath("data", kBlocksDir)));
  int pauses = 0;
  const auto name = [](Timestamp start) { return BlockName(start, 0, 1); };
  const auto pause = [&pauses] {
    ++pauses;
    return absl::OkStatus();
  };
  const std::vector<BlockEntry> blocks = Must(WritePartitions(
      {fs, "data", SpanLayout({kDayMs}), name, pause}, LongSeries(), kDayMs - 1, {}, {}));
  EXPECT_EQ(blocks.at(0).stats.samples, LongSeries::kBatches * LongSeries::kBatchSamples);
  EXPECT_EQ(pauses, 3);
}

}  // namespace
}  // namespace millrace::db
