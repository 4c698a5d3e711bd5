#include "block/block.h"

#include <thread>

#include <absl/strings/escaping.h>

#include "base/bytes.h"
#include "base/crc32c.h"
#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "block/block_writer.h"
#include "io/files.h"
#include "io/testing/sim_file_system.h"
#include "storage/testing/model_store.h"

namespace millrace {
namespace {

using absl::StatusCode;

constexpr const char* kPath = "a.block";

absl::Status AddModelSamples(const ModelSeries& series, size_t batch_size, BlockWriter& writer) {
  for (auto next = series.samples.begin(); next != series.samples.end();) {
    std::vector<Timestamp> times;
    std::vector<Timestamp> starts;
    std::vector<FloatBits> values;
    std::vector<Histogram> histograms;
    const bool is_histogram = next->second.histogram.has_value();
    for (; next != series.samples.end() && times.size() < batch_size &&
           next->second.histogram.has_value() == is_histogram;
         ++next) {
      times.push_back(next->first);
      starts.push_back(next->second.start_time);
      is_histogram ? histograms.push_back(*next->second.histogram)
                   : values.push_back(next->second.value);
    }
    if (std::ranges::count(starts, kNoStartTime) == std::ssize(starts)) starts.clear();
    MR_TRY(writer.AddSamples({times, values, histograms, starts}));
  }
  return absl::OkStatus();
}

// One block on a simulated disk.
struct TestBlock {
  absl::StatusOr<BlockSummary> Write(const ModelStore& model) {
    MR_ASSIGN(const auto writer, BlockWriter::Create(fs, kPath));
    for (const auto& [labels, series] : model.contents) {
      MR_TRY(writer->StartSeries(labels.view()));
      MR_TRY(AddModelSamples(series, model.max_batch_samples, *writer));
      MR_TRY(writer->AddExemplars(std::vector(series.exemplars.begin(), series.exemplars.end())));
    }
    return writer->Finish(std::vector(model.metadata.begin(), model.metadata.end()));
  }
  void SetBytes(std::string_view bytes) {
    fs.Remove(kPath).IgnoreError();
    ASSERT_OK(Must(fs.Create(kPath))->Write(0, bytes));
  }
  std::shared_ptr<const Source> Open(size_t cache_bytes = 16 << 20) {
    return OpenBlock(fs, kPath, NewBlockCache(cache_bytes));
  }
  absl::Status Verify() {
    return VerifyBlock(fs, kPath, [](uint64_t) {});
  }
  uint64_t BytesReadBy(std::string_view selector, TimeRange range) {
    const uint64_t before = fs.counters().bytes_read;
    EXPECT_FALSE(Must(ReadContents(*Open(), SelectorOf(selector), range)).empty());
    return fs.counters().bytes_read - before;
  }

  SimFileSystem fs{/*seed=*/1};
};

void ExpectSameRead(const Source& block, const ModelStore& model, const Selector& selector = {},
                    TimeRange range = {}) {
  EXPECT_TRUE(Must(ReadContents(block, selector, range)) ==
              Must(ReadContents(model, selector, range)))
      << "from " << range.min << " to " << range.max;
}

// Scrapes `first` to `end` - 1 of a target, each a few milliseconds late.
void AddScrapes(ModelSeries& series, int64_t first, int64_t end, uint64_t target = 0) {
  for (int64_t i = first; i < end; ++i) {
    const uint64_t late = ((i + (target << 32)) * 0x9e3779b97f4a7c15 >> 20) * (i + 77) % 251;
    series.samples[i * 15'000 + static_cast<int64_t>(late)] = FloatSample(1);
  }
}

// Uses every part of the format.
ModelStore ModelWithEverything() {
  ModelStore model;
  for (const char* name : {"a", "b", "c", "d"}) AddScrapes(model[Cat(name, "{job=\"api\"}")], 0, 8);
  model["c{job=\"api\"}"].samples.erase(model["c{job=\"api\"}"].samples.begin());
  model["d{job=\"api\"}"].samples.erase(std::next(model["d{job=\"api\"}"].samples.begin()));
  model["mixed{job=\"db\"}"] = {{{kMinTime, {.value = kStaleMarker}},
                                 {1, {.histogram = HistogramOf({1, 2}), .start_time = -5}},
                                 {2, HistogramSample(AsFloatHistogram(HistogramOf({3}, -1)))},
                                 {3, {.value = ToBits(0.25), .start_time = 2}},
                                 {4, {.value = ToBits(-0.0), .start_time = 3}},
                                 {kMaxTime, {.value = ToBits(1.5), .start_time = 4}}},
                                {{2, ToBits(0.5), LabelsOf("{trace=\"abc\"}")}}};
  model["only_exemplars{job=\"api\"}"].exemplars = {{7, ToBits(1), {}}, {7, ToBits(2), {}}};
  model.metadata = {{"a", MetricType::kCounter, Cat("Help", std::string(99, '.')), "seconds"}};
  return model;
}

// A fleet large enough for several pages of each part of the index.
ModelStore ModelOfFleet() {
  ModelStore model;
  for (int i = 0; i < 2600; ++i) {
    const std::string pod = i % 7 == 0 ? "" : Cat("pod-", i * 7919 % 1500);
    std::vector<LabelView> labels = {{"__name__", i < 2590 ? "big" : "small"}};
    const std::string id = Cat(i);
    labels.push_back({"id", id});
    if (!pod.empty()) labels.push_back({"pod", pod});
    labels.push_back({"zone", i % 3 == 0 ? "east" : "west"});
    model.contents[Labels(labels)].samples[i] = FloatSample(i);
  }
  return model;
}

TEST(Block, KeepsSamplesInTheCacheUnlessTheReadSaysNotTo) {
  ModelStore model;
  model["up"].samples[1000] = FloatSample(1);
  TestBlock block;
  ASSERT_OK(block.Write(model));
  for (const bool cache_samples : {true, false}) {
    const auto source = block.Open();
    const auto list = Must(source->Select({}, {}, {.cache_samples = cache_samples}));
    EXPECT_EQ(Must(ReadContents(*list)), model.contents);
    const uint64_t before = block.fs.counters().bytes_read;
    EXPECT_EQ(Must(ReadContents(*source)), model.contents);
    EXPECT_EQ(block.fs.counters().bytes_read == before, cache_samples);
  }
}

TEST(Block, ReadsItsGoldenBytes) {
  TestBlock block;
  block.SetBytes(absl::HexStringToBytes(
      "4d52424b01000000a10000000128b52ffd20dfc5040072891e2980454907ec9047a2313869d600bf24a41f2a"
      "248dda400830d7e778130ae9383e7ce85b2bf96dcb2403646fe3096ea7cb61dde3b22091c054862ce28013ad"
      "77d6d8de06685b3bac71248ffc9ddf51b02270d2b9b39cd1fd4529c986fdec797698d5f31e4e85f9cc813409"
      "419361c154246c42895e73393688860b004d206e43e1c2603c4cb8508b66b6032481f0201040b409500680bc"
      "cbbd110000000008060003bce8010109a4a0800cb2c9b5448c540daf60000000001202000c02020002020002"
      "02000202020202013600a0eb0c0000ceed0100cded0100ffffffffffffffffff01de94f3ffffffffffff01f1"
      "ffffffffffffffff01efffffffffffffffff01092a0a0e169b0219010d00010008aa01df0100a0eb0cb28139"
      "9d02000000000500c374f5db3f000000001000010001000100010005000e000300021c616263646d69786564"
      "6f6e6c795f6578656d706c61727361706964620000000200020002000200020009020800bfb8149e20000000"
      "0128b52ffd2073bd0000880161016748656c702e077365636f6e647301003f812376c606c745000000000208"
      "5f5f6e616d655f5f06036a6f62020100c002480800000100cc016906ffffffffffffffffff01feffffffffff"
      "ffffff010100b5020b0200000100b2011a110000880329fc8b2a75b101000000000000fc8a460d"));
  const ModelStore model = ModelWithEverything();
  EXPECT_OK(block.Verify());
  EXPECT_EQ(Must(ReadContents(*block.Open())), model.contents);
  ExpectSameRead(*block.Open(), model, SelectorOf("{job=\"api\"}"));
  EXPECT_THAT(Must(block.Open()->ReadMetadata()), testing::ElementsAreArray(model.metadata));
}

TEST(Block, SumsUpWhatItHolds) {
  TestBlock block;
  ModelStore model;
  model["a"].samples = {{5, FloatSample(1)}, {9, FloatSample(2)}};
  model["b{left=\"out\"}"];
  model["c"].exemplars = {{3, 0, {}}};
  const BlockSummary summary = Must(block.Write(model));
  EXPECT_EQ(summary.range, (TimeRange{3, 9}));
  EXPECT_EQ(summary.series, 2);
  EXPECT_EQ(summary.samples, 2);
  uint64_t verified = 0;
  EXPECT_OK(VerifyBlock(block.fs, kPath, [&](uint64_t bytes) { verified += bytes; }));
  EXPECT_EQ(verified, summary.bytes);
  EXPECT_EQ(Must(ReadFile(block.fs, kPath)).size(), summary.bytes);
  EXPECT_EQ(Must(block.Open()->Select({}, {}, {}))->size(), 2);
}

TEST(Block, MayHoldOnlyMetadata) {
  TestBlock block;
  ModelStore model;
  model.metadata = {{"up", MetricType::kGauge, "Whether it is up.", ""}};
  EXPECT_TRUE(Must(block.Write(model)).range.empty());
  EXPECT_EQ(Must(block.Open()->Select(SelectorOf("up"), {}, {}))->size(), 0);
  EXPECT_THAT(Must(block.Open()->ReadMetadata()), testing::ElementsAreArray(model.metadata));
}

TEST(Block, AgreesWithTheModelOnRandomContents) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    std::mt19937_64 random(seed);
    const Timestamp start = std::array<Timestamp, 3>{kMinTime, -100, kMaxTime - 200}[seed % 3];
    ModelStore model(RandomContents(random, 12, {start, start + 200}));
    model.max_batch_samples = 1 + random() % 20;
    TestBlock block;
    ASSERT_OK(block.Write(model));
    const auto source = block.Open(seed % 2 == 0 ? 0 : 1 << 20);
    ExpectSameRead(*source, model);
    const Timestamp from = start + static_cast<int64_t>(random() % 150);
    ExpectSameRead(*source, model, SelectorOf("{job=\"api\"}"), {from, from + 50});
  }
}

TEST(Block, ReadsAnyRangeOfSeriesThatSpanChunksAndPages) {
  std::mt19937_64 random(1);
  ModelStore model;
  model.max_batch_samples = 5000;
  for (const char* name : {"a", "b"}) {
    for (Timestamp time = -6000; time < 6000; ++time) {
      model[name].samples[time] = {.value = random(), .start_time = time / 1000};
    }
  }
  for (int i = 0; i < 6000; ++i) model["a"].exemplars.insert({i / 600, random(), {}});
  for (int i = 0; i < 1500; ++i)
    model["c"].samples[i] = HistogramSample(HistogramOf({1, 7}, i / 9));
  for (int i = 0; i < 3; ++i) {
    model["d"].samples[i] = HistogramSample(HistogramOf(std::vector<uint64_t>(50'000, i)));
  }
  TestBlock block;
  ASSERT_OK(block.Write(model));
  const auto source = block.Open();
  ExpectSameRead(*source, model);
  for (Timestamp edge = -6144; edge <= 6144; edge += 1024) {
    ExpectSameRead(*source, model, SelectorOf("{__name__=~\"b|c\"}"), {edge - 1, edge - 1});
    ExpectSameRead(*source, model, SelectorOf("b"), {edge, edge + 1});
  }
  for (const Timestamp time : {0, 6, 7, 9}) {
    ExpectSameRead(*source, model, SelectorOf("a"), {time, time});
  }
}

TEST(Block, SelectsWhatTheMatchersAccept) {
  const ModelStore model = ModelOfFleet();
  TestBlock block;
  ASSERT_OK(block.Write(model));
  const auto source = block.Open();
  for (const char* text :
       {"big", "none", R"({id="0"})", R"({id="999"})", R"({pod=""})", R"({pod!=""})",
        R"({pod!="pod-419"})", R"({id=~"1|2599|x|1500"})", R"({pod=~"pod-1.*"})",
        R"({pod=~"|pod-419"})", R"({pod!~".*7", zone="east"})", R"({no="", id=~".*"})",
        R"({no="x"})", R"({no!~"x|"})", R"(small{pod=~".*1"})", R"(small{zone="west"})",
        R"({id="3", zone!="east"})", R"({id="4", zone="west"})", R"({pod=~"(?i)POD-2.+"})"}) {
    const Selector selector = SelectorOf(text);
    for (const TimeRange range : {TimeRange{}, TimeRange{1000, 1099}}) {
      const auto list = Must(source->Select(selector, range, {}));
      const auto cursor = list->NewCursor();
      size_t expected = 0;
      for (const auto& [labels, series] : model.contents) {
        if (!range.Contains(series.samples.begin()->first)) continue;
        if (!Matches(selector, labels.view())) continue;
        ASSERT_LT(expected, list->size()) << text;
        ASSERT_OK(cursor->Seek(expected++));
        ASSERT_TRUE(CompareLabels(cursor->labels(), labels.view()) == 0) << text;
      }
      EXPECT_EQ(list->size(), expected) << text;
    }
  }
}

TEST(Block, ReadsPostingsThatSpanPages) {
  TestBlock block;
  const auto writer = Must(BlockWriter::Create(block.fs, kPath));
  const Timestamp time = 1;
  const FloatBits value = 0;
  for (int i = 0; i < 36'000; ++i) {
    const std::string high = Cat(100 + i / 200);
    const std::string low = Cat(100 + i % 200);
    const LabelView labels[] = {{"a", high}, {"b", low}, {"odd", i % 2 == 1 ? "1" : "0"}};
    ASSERT_OK(writer->StartSeries(labels));
    ASSERT_OK(writer->AddSamples({{&time, 1}, {&value, 1}}));
  }
  ASSERT_OK(writer->Finish({}));
  for (const char* text : {R"({odd="0"})", R"({odd="1"})", R"({b=~"1.."})"}) {
    EXPECT_EQ(Must(block.Open()->Select(SelectorOf(text), {}, {}))->size(), 18'000) << text;
  }
}

TEST(Block, SeeksInAnyOrder) {
  const ModelStore model = ModelOfFleet();
  TestBlock block;
  ASSERT_OK(block.Write(model));
  const auto list = Must(block.Open()->Select({}, {}, {}));
  const auto cursor = list->NewCursor();
  for (const size_t index : {2599, 0, 1024, 1023, 1023, 7}) {
    const auto& [labels, series] = *std::next(model.contents.begin(), index);
    ASSERT_OK(cursor->Seek(index));
    EXPECT_EQ(Labels(cursor->labels()), labels);
    EXPECT_EQ(Must(cursor->Next()).times[0], series.samples.begin()->first);
  }
}

TEST(Block, StoresATargetsTimesOnceEvenForSeriesWithAPartOfThem) {
  ModelStore model;
  for (const char* name : {"a", "b"}) {
    for (const int target : {0, 1}) {
      AddScrapes(model[Cat(name, "{target=\"", target, "\"}")], 0, 2000, target);
    }
  }
  const uint64_t whole_bytes = Must(TestBlock().Write(model)).bytes;
  ASSERT_GT(whole_bytes, 4000);
  for (int i = 1; i <= 10; ++i) {
    AddScrapes(model[Cat("late{i=\"", i, "\"}")], i * 30, 2000, i % 2);
    AddScrapes(model[Cat("early{i=\"", i, "\"}")], 0, 2000 - i * 30, i % 2);
    AddScrapes(model[Cat("gap{i=\"", i, "\"}")], 0, i * 100, i % 2);
    AddScrapes(model[Cat("gap{i=\"", i, "\"}")], i * 100 + 5, 2000, i % 2);
  }
  TestBlock block;
  EXPECT_LT(Must(block.Write(model)).bytes, whole_bytes + 30 * 40);
  ExpectSameRead(*block.Open(), model);
}

TEST(Block, ReadsOnlyThePagesThatAQueryNeeds) {
  std::mt19937_64 random(1);
  ModelStore model;
  for (Timestamp time = 0; time < 40'000; ++time) model["long"].samples[time] = {.value = random()};
  model["short"].samples[1] = FloatSample(1);
  TestBlock block;
  ASSERT_GT(Must(block.Write(model)).bytes, 320'000);
  EXPECT_LT(block.BytesReadBy("short", {}), 45'000);
  EXPECT_LT(block.BytesReadBy("long", {20'000, 20'010}), 45'000);
}

TEST(Block, TouchesTheFileOnlyForWhatTheCacheLacks) {
  TestBlock block;
  ASSERT_OK(block.Write(ModelWithEverything()));
  const auto calls_of_a_read = [&](const Source& source) {
    const uint64_t before = block.fs.counters().calls;
    EXPECT_OK(ReadContents(source));
    return block.fs.counters().calls - before;
  };
  const uint64_t before = block.fs.counters().calls;
  const auto roomy = block.Open();
  const auto cramped = block.Open(/*cache_bytes=*/500);
  EXPECT_EQ(block.fs.counters().calls, before);
  EXPECT_GT(calls_of_a_read(*roomy), 0);
  EXPECT_EQ(calls_of_a_read(*roomy), 0);
  EXPECT_GT(calls_of_a_read(*cramped), 0);
  EXPECT_GT(calls_of_a_read(*cramped), 0);
}

TEST(Block, LivesAsLongAsItsListsAndThenClosesItsFile) {
  TestBlock block;
  const ModelStore model = ModelWithEverything();
  ASSERT_OK(block.Write(model));
  const auto cache = NewBlockCache(1 << 20);
  auto list = Must(OpenBlock(block.fs, kPath, cache)->Select({}, {}, {}));
  ASSERT_OK(block.fs.Remove(kPath));
  EXPECT_EQ(Must(ReadContents(*list)), model.contents);
  list.reset();
  EXPECT_EQ(block.fs.used_bytes(), 0);
}

TEST(Block, KeepsOnlySoManyIdleFilesOpen) {
  TestBlock block;
  const auto cache = NewBlockCache(256 << 20);
  std::vector<std::shared_ptr<const Source>> blocks(600);
  uint64_t file_bytes = 0;
  for (auto& source : blocks) {
    file_bytes = Must(block.Write(ModelStore())).bytes;
    source = OpenBlock(block.fs, kPath, cache);
    ASSERT_OK(source->ReadMetadata());
    ASSERT_OK(block.fs.Remove(kPath));
  }
  // A removed file takes space while it is open.
  EXPECT_THAT(block.fs.used_bytes() / file_bytes, testing::AllOf(testing::Gt(0), testing::Le(256)));
}

TEST(Block, KeepsOnlySoManyFilesOpenForOneRead) {
  ModelStore model;
  model["up"].samples[0] = FloatSample(1);
  TestBlock block;
  const uint64_t file_bytes = Must(block.Write(model)).bytes;
  const std::string bytes = Must(ReadFile(block.fs, kPath));
  ASSERT_OK(block.fs.Remove(kPath));
  const auto cache = NewBlockCache(256 << 20);
  std::vector<std::unique_ptr<SeriesList>> lists;
  for (int i = 0; i < 600; ++i) {
    ASSERT_OK(Must(block.fs.Create(Cat(i)))->Write(0, bytes));
    lists.push_back(Must(OpenBlock(block.fs, Cat(i), cache)->Select({}, {}, {})));
  }
  for (const auto& list : lists) EXPECT_EQ(Must(ReadContents(*list)), model.contents);
  for (int i = 0; i < 600; ++i) ASSERT_OK(block.fs.Remove(Cat(i)));
  EXPECT_EQ(block.fs.used_bytes() / file_bytes, 256);
}

TEST(Block, KeepsToTheLimitsOfARead) {
  TestBlock block;
  ASSERT_OK(block.Write(ModelOfFleet()));
  MemoryBudget budget(1000, "--the-flag");
  EXPECT_THAT(block.Open()->Select({}, {}, {.memory = &budget}),
              FailsWith(StatusCode::kOutOfRange, "--the-flag"));
  EXPECT_EQ(budget.used(), 0);

  std::atomic<bool> cancelled = false;
  const auto list = Must(block.Open()->Select({}, {}, {.cancelled = &cancelled}));
  cancelled = true;
  EXPECT_THAT(ReadContents(*list), FailsWith(StatusCode::kCancelled, ""));
}

TEST(Block, ServesConcurrentReadersThroughASmallCache) {
  const ModelStore model = ModelOfFleet();
  TestBlock block;
  ASSERT_OK(block.Write(model));
  const auto cache = NewBlockCache(150 << 10);
  const auto shared = OpenBlock(block.fs, kPath, cache);
  std::array<std::jthread, 3> readers;
  for (std::jthread& reader : readers) {
    reader = std::jthread([&] {
      ExpectSameRead(*shared, model, SelectorOf(R"({pod=~".*11"})"));
      ExpectSameRead(*OpenBlock(block.fs, kPath, cache), model, SelectorOf("small"));
    });
  }
}

// Returns the first error of reading all there is, and expects what does come back to be right.
absl::Status ReadAllOf(const Source& block, const ModelStore& model) {
  MR_ASSIGN(const StoreContents contents, ReadContents(block));
  EXPECT_EQ(contents, model.contents);
  MR_ASSIGN(const auto list, block.Select(SelectorOf("{job=\"api\"}"), {}, {}));
  EXPECT_EQ(list->size(), 5);
  MR_ASSIGN(const auto metadata, block.ReadMetadata());
  EXPECT_THAT(metadata, testing::ElementsAreArray(model.metadata));
  return absl::OkStatus();
}

TEST(BlockDamage, IsReportedForAFlippedByteAtEveryPosition) {
  const ModelStore model = ModelWithEverything();
  TestBlock block;
  const uint64_t size = Must(block.Write(model)).bytes;
  ASSERT_OK(ReadAllOf(*block.Open(), model));
  for (uint64_t at = 0; at < size; ++at) {
    for (const uint8_t mask : {0x02, 0xff}) {
      ASSERT_OK(block.fs.FlipByte(kPath, at, mask));
      const auto code = at / 4 == 1 ? StatusCode::kFailedPrecondition : StatusCode::kDataLoss;
      ASSERT_THAT(block.Verify(), FailsWith(code, kPath)) << at;
      ASSERT_THAT(ReadAllOf(*block.Open(), model), FailsWith(code, kPath)) << at;
      ASSERT_OK(block.fs.FlipByte(kPath, at, mask));
    }
  }
}

TEST(BlockDamage, IsReportedForAFileCutShortAnywhere) {
  TestBlock block;
  ASSERT_OK(block.Write(ModelWithEverything()));
  const std::string bytes = Must(ReadFile(block.fs, kPath));
  for (size_t size = 0; size < bytes.size(); ++size) {
    block.SetBytes(bytes.substr(0, size));
    ASSERT_THAT(block.Verify(), FailsWith(StatusCode::kDataLoss, kPath)) << size;
    ASSERT_THAT(ReadContents(*block.Open()), FailsWith(StatusCode::kDataLoss, kPath)) << size;
  }
}

TEST(BlockDamage, SparesReadsOfOtherPages) {
  std::mt19937_64 random(1);
  ModelStore model;
  for (Timestamp time = 0; time < 6000; ++time) model["a"].samples[time] = {.value = random()};
  model["b"].samples[1] = FloatSample(1);
  TestBlock block;
  ASSERT_OK(block.Write(model));
  ASSERT_OK(block.fs.FlipByte(kPath, 100));
  const auto source = block.Open();
  EXPECT_THAT(ReadContents(*source, SelectorOf("a")), FailsWith(StatusCode::kDataLoss, kPath));
  ExpectSameRead(*source, model, SelectorOf("b"));
}

// Whether the block is refused as damaged. If not, it must keep the promises of a Source.
bool IsRefused(const Source& block, const Selector& selector = {}, TimeRange range = {}) {
  const absl::StatusOr<StoreContents> contents = ReadContents(block, selector, range);
  if (absl::IsDataLoss(contents.status())) return true;
  for (const auto& [labels, series] : Must(contents)) {
    std::string_view before;
    for (const auto& [name, value] : labels.view()) {
      EXPECT_TRUE(name > std::exchange(before, name) && !value.empty());
    }
  }
  return false;
}

// The answers may be wrong. The sanitizers judge what the reader touches meanwhile.
TEST(BlockDamage, BehindValidChecksumsBreaksNoPromiseOfAReader) {
  TestBlock block;
  ASSERT_OK(block.Write(ModelWithEverything()));
  const std::string bytes = Must(ReadFile(block.fs, kPath));
  const Selector selector = SelectorOf(R"({job="api", __name__=~".*[a-z]"})");
  size_t refused = 0;
  for (uint64_t page = 8, end = 0; page < bytes.size() - 12; page = end + 4) {
    end = page + 5 + Load<uint32_t>(&bytes[page]);
    for (size_t at = page + 4; at < end; ++at) {
      for (const int change : {1, -1, 0x40, 0x80}) {
        std::string changed = bytes;
        changed[at] = static_cast<char>(changed[at] + change);
        const uint32_t seed = Crc32c({reinterpret_cast<const char*>(&page), sizeof(page)});
        Store(&changed[end], Crc32c(changed.substr(page, end - page), seed));
        block.SetBytes(changed);
        ASSERT_OK(block.Verify());
        const auto source = block.Open();
        refused += IsRefused(*source) + IsRefused(*source, selector, {3, 50'000});
        refused += absl::IsDataLoss(source->ReadMetadata().status());
      }
    }
  }
  EXPECT_GT(refused, bytes.size());
}

TEST(BlockWriter, RefusesInputThatIsOutOfOrder) {
  const auto add = [](std::string_view second_series, const std::vector<Timestamp>& times) {
    TestBlock block;
    const auto writer = Must(BlockWriter::Create(block.fs, kPath));
    const Labels first = LabelsOf("b");
    const Labels second = LabelsOf(second_series);
    MR_TRY(writer->StartSeries(first.view()));
    MR_TRY(writer->StartSeries(second.view()));
    const std::vector<FloatBits> values(times.size());
    MR_TRY(writer->AddSamples({times, values}));
    return writer->AddSamples({times, values});
  };
  EXPECT_THAT(add("a", {}), FailsWith(StatusCode::kInvalidArgument, "a does not sort after b"));
  EXPECT_THAT(add("b", {}), FailsWith(StatusCode::kInvalidArgument, "b does not sort after b"));
  EXPECT_THAT(add("c", {2, 1}), FailsWith(StatusCode::kInvalidArgument, "series c: the times"));
  EXPECT_THAT(add("c", {1}), FailsWith(StatusCode::kInvalidArgument, "series c: the times"));
}

TEST(BlockWriter, ReportsEveryFailedCall) {
  const ModelStore model = ModelWithEverything();
  TestBlock counted;
  ASSERT_OK(counted.Write(model));
  for (uint64_t call = 1; call <= counted.fs.counters().calls; ++call) {
    TestBlock block;
    block.fs.FailCall(call);
    EXPECT_THAT(block.Write(model), FailsWith(StatusCode::kInternal, kPath)) << call;
  }
}

TEST(BlockWriter, LeavesAFileThatSurvivesPowerLoss) {
  const ModelStore model = ModelWithEverything();
  TestBlock block;
  ASSERT_OK(block.Write(model));
  ASSERT_OK(block.fs.SyncDir("/"));
  block.fs.PowerLoss();
  EXPECT_OK(ReadAllOf(*block.Open(), model));
}

}  // namespace
}  // namespace millrace
