#include "block/block.h"

#include <array>
#include <random>
#include <thread>

#include <absl/strings/escaping.h>

#include "base/text.h"
#include "block/block_cache.h"
#include "block/testing/test_block.h"
#include "io/files.h"

namespace millrace::block {
namespace {

using absl::StatusCode;

// A fleet large enough for several pages of each part of the index.
storage::ModelStore ModelOfFleet() {
  storage::ModelStore model;
  for (int i = 0; i < 2600; ++i) {
    const std::string pod = i % 7 == 0 ? "" : Cat("pod-", i * 7919 % 1500);
    std::vector<LabelView> labels = {{"__name__", i < 2590 ? "big" : "small"}};
    const std::string id = Cat(i);
    labels.push_back({"id", id});
    if (!pod.empty()) labels.push_back({"pod", pod});
    labels.push_back({"zone", i % 3 == 0 ? "east" : "west"});
    model.contents[Labels(labels)].samples[i] = storage::FloatSample(i);
  }
  return model;
}

TEST(Block, KeepsSamplesInTheCacheUnlessTheReadSaysNotTo) {
  storage::ModelStore model;
  model["up"].samples[1000] = storage::FloatSample(1);
  TestBlock block;
  ASSERT_OK(block.Write(model));
  for (const bool cache_samples : {true, false}) {
    const auto source = block.Open();
    const auto list = Must(source->Select({}, {}, {.cache_samples = cache_samples}));
    EXPECT_EQ(Must(storage::ReadContents(*list)), model.contents);
    const uint64_t before = block.fs.counters().bytes_read;
    EXPECT_EQ(Must(storage::ReadContents(*source)), model.contents);
    EXPECT_EQ(block.fs.counters().bytes_read == before, cache_samples);
  }
}

TEST(Block, ReadsGoldenBytesOfVersion1) {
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
  const storage::ModelStore model = ModelWithEverything();
  EXPECT_OK(block.Verify());
  EXPECT_EQ(Must(storage::ReadContents(*block.Open())), model.contents);
  ExpectSameRead(*block.Open(), model, SelectorOf("{job=\"api\"}"));
  EXPECT_THAT(Must(block.Open()->ReadMetadata({})), testing::ElementsAreArray(model.metadata));
  const BlockDescription described =
      Must(OpenBlock(block.fs, TestBlock::kPath, NewBlockCache(0))->Describe());
  EXPECT_EQ(described.version, 1);
  EXPECT_EQ(described.stats.series, model.contents.size());
  EXPECT_EQ(described.stats.range, TimeRange());
  EXPECT_EQ(described.origin, "");
}

TEST(Block, DescribesItself) {
  TestBlock block;
  const auto writer = Must(BlockWriter::Create(block.fs, TestBlock::kPath));
  const Labels up = LabelsOf("up");
  ASSERT_OK(writer->StartSeries(up.view()));
  const std::vector<Timestamp> times = {5, 9};
  const std::vector<FloatBits> values = {1, 2};
  ASSERT_OK(writer->AddSamples({times, values}));
  const std::string origin("any\0bytes", 9);
  const uint64_t bytes = Must(writer->Finish({}, origin)).bytes;
  const BlockDescription described =
      Must(OpenBlock(block.fs, TestBlock::kPath, NewBlockCache(0))->Describe());
  EXPECT_EQ(described.version, 2);
  EXPECT_EQ(described.stats.range, (TimeRange{5, 9}));
  EXPECT_EQ(described.stats.series, 1);
  EXPECT_EQ(described.stats.samples, 2);
  EXPECT_EQ(described.stats.bytes, bytes);
  EXPECT_EQ(described.origin, origin);
}

TEST(Block, SumsUpWhatItHolds) {
  TestBlock block;
  storage::ModelStore model;
  model["a"].samples = {{5, storage::FloatSample(1)}, {9, storage::FloatSample(2)}};
  model["b{left=\"out\"}"];
  model["c"].exemplars = {{3, 0, {}}};
  const BlockStats stats = Must(block.Write(model));
  EXPECT_EQ(stats.range, (TimeRange{3, 9}));
  EXPECT_EQ(stats.series, 2);
  EXPECT_EQ(stats.samples, 2);
  uint64_t verified = 0;
  EXPECT_OK(VerifyBlock(block.fs, TestBlock::kPath, [&](uint64_t bytes) { verified += bytes; }));
  EXPECT_EQ(verified, stats.bytes);
  EXPECT_EQ(Must(io::ReadFile(block.fs, TestBlock::kPath)).size(), stats.bytes);
  EXPECT_EQ(Must(block.Open()->Select({}, {}, {}))->size(), 2);
}

TEST(Block, MayHoldOnlyMetadata) {
  TestBlock block;
  storage::ModelStore model;
  model.metadata = {{"up", MetricType::kGauge, "Whether it is up.", ""}};
  EXPECT_TRUE(Must(block.Write(model)).range.empty());
  EXPECT_EQ(Must(block.Open()->Select(SelectorOf("up"), {}, {}))->size(), 0);
  EXPECT_THAT(Must(block.Open()->ReadMetadata({})), testing::ElementsAreArray(model.metadata));
}

TEST(Block, AgreesWithTheModelOnRandomContents) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    std::mt19937_64 random(seed);
    const Timestamp start = std::array<Timestamp, 3>{kMinTime, -100, kMaxTime - 200}[seed % 3];
    storage::ModelStore model(storage::RandomContents(random, 12, {start, start + 200}));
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
  storage::ModelStore model;
  model.max_batch_samples = 5000;
  for (const char* name : {"a", "b"}) {
    for (Timestamp time = -6000; time < 6000; ++time) {
      model[name].samples[time] = {.value = random(), .start_time = time / 1000};
    }
  }
  for (int i = 0; i < 6000; ++i) model["a"].exemplars.insert({i / 600, random(), {}});
  for (int i = 0; i < 1500; ++i)
    model["c"].samples[i] = storage::HistogramSample(HistogramOf({1, 7}, i / 9));
  for (int i = 0; i < 3; ++i) {
    model["d"].samples[i] = storage::HistogramSample(HistogramOf(std::vector<uint64_t>(50'000, i)));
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
  const storage::ModelStore model = ModelOfFleet();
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
      const auto iter = list->NewIterator();
      size_t expected = 0;
      for (const auto& [labels, series] : model.contents) {
        if (!range.Contains(series.samples.begin()->first)) continue;
        if (!Matches(selector, labels.view())) continue;
        ASSERT_LT(expected, list->size()) << text;
        ASSERT_OK(iter->Seek(expected++));
        ASSERT_TRUE(CompareLabels(iter->labels(), labels.view()) == 0) << text;
      }
      EXPECT_EQ(list->size(), expected) << text;
    }
  }
}

TEST(Block, ReadsPostingsThatSpanPages) {
  TestBlock block;
  const auto writer = Must(BlockWriter::Create(block.fs, TestBlock::kPath));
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
  const storage::ModelStore model = ModelOfFleet();
  TestBlock block;
  ASSERT_OK(block.Write(model));
  const auto list = Must(block.Open()->Select({}, {}, {}));
  const auto iter = list->NewIterator();
  for (const size_t index : {2599, 0, 1024, 1023, 1023, 7}) {
    const auto& [labels, series] = *std::next(model.contents.begin(), index);
    ASSERT_OK(iter->Seek(index));
    EXPECT_EQ(Labels(iter->labels()), labels);
    EXPECT_EQ(Must(iter->Next()).times[0], series.samples.begin()->first);
  }
}

TEST(Block, StoresATargetsTimesOnceEvenForSeriesWithAPartOfThem) {
  storage::ModelStore model;
  for (const char* name : {"a", "b"}) {
    for (const int target : {0, 1}) {
      AddScrapes(model[Cat(name, "{target=\"", target, "\"}")], 0, 2000, target);
    }
  }
  TestBlock whole;
  ASSERT_OK(whole.Write(model));
  const uint64_t whole_bytes = whole.BytesWithoutSummaries();
  ASSERT_GT(whole_bytes, 4000);
  for (int i = 1; i <= 10; ++i) {
    AddScrapes(model[Cat("late{i=\"", i, "\"}")], i * 30, 2000, i % 2);
    AddScrapes(model[Cat("early{i=\"", i, "\"}")], 0, 2000 - i * 30, i % 2);
    AddScrapes(model[Cat("gap{i=\"", i, "\"}")], 0, i * 100, i % 2);
    AddScrapes(model[Cat("gap{i=\"", i, "\"}")], i * 100 + 5, 2000, i % 2);
  }
  TestBlock block;
  ASSERT_OK(block.Write(model));
  EXPECT_LT(block.BytesWithoutSummaries(), whole_bytes + 30 * 40);
  ExpectSameRead(*block.Open(), model);
}

TEST(Block, ReadsOnlyThePagesThatAQueryNeeds) {
  std::mt19937_64 random(1);
  storage::ModelStore model;
  for (Timestamp time = 0; time < 40'000; ++time) model["long"].samples[time] = {.value = random()};
  model["short"].samples[1] = storage::FloatSample(1);
  TestBlock block;
  ASSERT_GT(Must(block.Write(model)).bytes, 320'000);
  EXPECT_LT(block.BytesReadBy("short", {}), 45'000);
  EXPECT_LT(block.BytesReadBy("long", {20'000, 20'010}), 45'000);
}

TEST(Block, TouchesTheFileOnlyForWhatTheCacheLacks) {
  TestBlock block;
  ASSERT_OK(block.Write(ModelWithEverything()));
  const auto calls_of_a_read = [&](const storage::Queryable& source) {
    const uint64_t before = block.fs.counters().calls;
    EXPECT_OK(storage::ReadContents(source));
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

TEST(Block, KeepsItsCacheThroughAScanButAdmitsWhatIsReadTwice) {
  constexpr size_t kCacheBytes = 512 << 10;
  std::mt19937_64 random(1);
  storage::ModelStore model;
  for (int i = 100; i < 300; ++i) {
    storage::ModelSeries& series = model[Cat("noise_", i)];
    for (Timestamp time = 0; time < 1000; ++time) series.samples[time] = {.value = random() >> 2};
  }
  TestBlock block;
  ASSERT_OK(block.Write(model));
  const auto source = block.Open(kCacheBytes);
  const auto bytes_read_by = [&](const Selector& selector) {
    const uint64_t before = block.fs.counters().bytes_read;
    ExpectSameRead(*source, model, selector);
    return block.fs.counters().bytes_read - before;
  };
  EXPECT_GT(bytes_read_by(SelectorOf("noise_100")), 0);
  EXPECT_GT(bytes_read_by({}), 2 * kCacheBytes);
  EXPECT_EQ(bytes_read_by(SelectorOf("noise_100")), 0);

  EXPECT_GT(bytes_read_by(SelectorOf("noise_200")), 0);
  bytes_read_by(SelectorOf("noise_200"));
  EXPECT_EQ(bytes_read_by(SelectorOf("noise_200")), 0);
}

TEST(Block, LivesAsLongAsItsListsAndThenClosesItsFile) {
  TestBlock block;
  const storage::ModelStore model = ModelWithEverything();
  ASSERT_OK(block.Write(model));
  const auto cache = NewBlockCache(1 << 20);
  auto list = Must(OpenBlock(block.fs, TestBlock::kPath, cache)->Select({}, {}, {}));
  ASSERT_OK(block.fs.Remove(TestBlock::kPath));
  EXPECT_EQ(Must(storage::ReadContents(*list)), model.contents);
  list.reset();
  EXPECT_EQ(block.fs.used_bytes(), 0);
}

TEST(Block, KeepsOnlySoManyIdleFilesOpen) {
  TestBlock block;
  const auto cache = NewBlockCache(256 << 20);
  std::vector<std::shared_ptr<const storage::Queryable>> blocks(600);
  uint64_t file_bytes = 0;
  for (auto& source : blocks) {
    file_bytes = Must(block.Write(storage::ModelStore())).bytes;
    source = OpenBlock(block.fs, TestBlock::kPath, cache);
    ASSERT_OK(source->ReadMetadata({}));
    ASSERT_OK(block.fs.Remove(TestBlock::kPath));
  }
  // A removed file takes space while it is open.
  EXPECT_THAT(block.fs.used_bytes() / file_bytes, testing::AllOf(testing::Gt(0), testing::Le(256)));
}

// Opens copies of `model` in the files "0", "1" and so on, and leaves no other file.
std::vector<std::shared_ptr<const QueryableBlock>> OpenCopies(
    const storage::ModelStore& model, int count, TestBlock& block,
    const std::shared_ptr<BlockCache>& cache) {
  EXPECT_OK(block.Write(model));
  const std::string bytes = Must(io::ReadFile(block.fs, TestBlock::kPath));
  EXPECT_OK(block.fs.Remove(TestBlock::kPath));
  std::vector<std::shared_ptr<const QueryableBlock>> copies;
  for (int i = 0; i < count; ++i) {
    EXPECT_OK(Must(block.fs.Create(Cat(i)))->Write(0, bytes));
    copies.push_back(OpenBlock(block.fs, Cat(i), cache));
  }
  return copies;
}

TEST(Block, KeepsOnlySoManyFilesOpenForOneReadButCachesAllItsBlocks) {
  constexpr int kBlocks = 1300;
  storage::ModelStore model;
  model["up"].samples[0] = storage::FloatSample(1);
  TestBlock block;
  const auto copies =
      OpenCopies(model, kBlocks, block, std::make_shared<BlockCache>(16 << 20, SIZE_MAX, 50));
  const uint64_t file_bytes = block.fs.used_bytes() / kBlocks;
  std::vector<std::unique_ptr<storage::SeriesSet>> lists;
  lists.reserve(kBlocks);
  for (const auto& copy : copies) lists.push_back(Must(copy->Select({}, {}, {})));
  for (const auto& list : lists) EXPECT_EQ(Must(storage::ReadContents(*list)), model.contents);

  const uint64_t calls = block.fs.counters().calls;
  for (const auto& copy : copies) EXPECT_EQ(Must(storage::ReadContents(*copy)), model.contents);
  EXPECT_EQ(block.fs.counters().calls, calls);
  for (int i = 0; i < kBlocks; ++i) ASSERT_OK(block.fs.Remove(Cat(i)));
  EXPECT_EQ(block.fs.used_bytes() / file_bytes, 50);
}

TEST(Block, CachesIndexesBeyondTheRoomForSamples) {
  constexpr size_t kSampleBytes = 256 << 10;
  std::mt19937_64 random(1);
  storage::ModelStore model;
  for (int i = 0; i < 100; ++i) {
    storage::ModelSeries& series = model[Cat("noise{id=\"", i, std::string(1000, 'x'), "\"}")];
    for (Timestamp time = 0; time < 200; ++time) series.samples[time] = {.value = random() >> 2};
  }
  TestBlock block;
  const auto cache = NewBlockCache(64 * kSampleBytes, kSampleBytes);
  auto copies = OpenCopies(model, 8, block, cache);
  for (const auto& copy : copies)
    EXPECT_OK(storage::ReadContents(*Must(copy->Select({}, {}, {.cache_samples = false}))));
  EXPECT_LT(cache->used_bytes(), kSampleBytes + 20'000);

  for (size_t i = 0; i < copies.size(); ++i) copies[i] = OpenBlock(block.fs, Cat(i), cache);
  const auto bytes_to_read_labels = [&] {
    const uint64_t before = block.fs.counters().bytes_read;
    for (const auto& copy : copies)
      EXPECT_EQ(Must(copy->Queryable::LookUpLabels({.values_of = "id"}, {})).size(), 100);
    return block.fs.counters().bytes_read - before;
  };
  EXPECT_GT(bytes_to_read_labels(), 0);
  const size_t index_bytes = cache->used_bytes();
  EXPECT_GT(index_bytes, 2 * kSampleBytes);

  for (const auto& copy : copies) ExpectSameRead(*copy, model, {});
  EXPECT_GT(cache->used_bytes(), index_bytes);
  EXPECT_LE(cache->used_bytes(), index_bytes + kSampleBytes);
  EXPECT_EQ(bytes_to_read_labels(), 0);
  copies.clear();
  EXPECT_EQ(cache->used_bytes(), 0);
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
  EXPECT_THAT(storage::ReadContents(*list), FailsWith(StatusCode::kCancelled, ""));
}

TEST(Block, ChargesAReadOnceForEachPageOfLabelsThatItHolds) {
  const std::string text(50'000, 'x');
  storage::ModelStore model;
  model.contents[Labels(std::vector<LabelView>{{"__name__", "up"}, {"a", "1"}, {"b", text}})]
      .samples[1000] = storage::FloatSample(1);
  TestBlock block;
  ASSERT_OK(block.Write(model));
  MemoryBudget budget(1 << 20, "--the-flag");
  const auto list = Must(block.Open()->Select({}, {}, {.memory = &budget}));
  const auto iter = list->NewIterator();
  const size_t before = budget.used();
  ASSERT_OK(iter->Seek(0));
  EXPECT_GT(budget.used() - before, text.size());
  EXPECT_LT(budget.used() - before, 3 * text.size());
}

TEST(Block, ServesConcurrentReadersThroughASmallCache) {
  const storage::ModelStore model = ModelOfFleet();
  TestBlock block;
  ASSERT_OK(block.Write(model));
  const auto cache = NewBlockCache(150 << 10);
  const auto shared = OpenBlock(block.fs, TestBlock::kPath, cache);
  std::array<std::jthread, 3> readers;
  for (std::jthread& reader : readers) {
    reader = std::jthread([&] {
      ExpectSameRead(*shared, model, SelectorOf(R"({pod=~".*11"})"));
      ExpectSameRead(*OpenBlock(block.fs, TestBlock::kPath, cache), model, SelectorOf("small"));
    });
  }
}

}  // namespace
}  // namespace millrace::block
