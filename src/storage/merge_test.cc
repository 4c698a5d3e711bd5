#include "storage/merge.h"

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "storage/testing/model_store.h"

namespace millrace::storage {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

ModelStore StoreOfUp(const std::map<Timestamp, ModelSample>& samples) {
  ModelStore store;
  store["up"].samples = samples;
  return store;
}

MergeInput InputOf(const ModelStore& store) {
  return {Must(store.Select({}, {}, {})), store.SampleRange()};
}

template <typename... Inputs>
std::vector<MergeInput> InputList(Inputs... inputs) {
  std::vector<MergeInput> list;
  (list.push_back(std::move(inputs)), ...);
  return list;
}

ModelSeries MergedUp(std::vector<MergeInput> inputs, ResetHints hints = ResetHints::kAsStored) {
  return Must(ReadContents(*Must(Merge(std::move(inputs), hints, {}))))[LabelsOf("up")];
}

std::shared_ptr<const DeletePredicate> DeletionOf(std::string_view selector, TimeRange range) {
  return std::make_shared<DeletePredicate>(
      DeletePredicate{.any_of = {SelectorOf(selector)}, .range = range});
}

struct InputCalls {
  int seeks = 0;
  int nexts = 0;
  const Timestamp* last_batch = nullptr;
  absl::Status next_status;
};

class WatchedList final : public SeriesSet {
 public:
  WatchedList(std::unique_ptr<SeriesSet> list, InputCalls& calls)
      : list_(std::move(list)), calls_(calls) {}

  size_t size() const override { return list_->size(); }
  std::unique_ptr<SeriesIterator> NewIterator() const override {
    return std::make_unique<Iterator>(list_->NewIterator(), calls_);
  }

 private:
  struct Iterator final : SeriesIterator {
    Iterator(std::unique_ptr<SeriesIterator> iter, InputCalls& log)
        : inner(std::move(iter)), calls(log) {}

    absl::Status Seek(size_t index) override {
      ++calls.seeks;
      return inner->Seek(index);
    }
    LabelsView labels() const override { return inner->labels(); }
    absl::StatusOr<SampleBatchView> Next() override {
      ++calls.nexts;
      MR_TRY(calls.next_status);
      const SampleBatchView batch = Must(inner->Next());
      calls.last_batch = batch.times.data();
      return batch;
    }
    absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
      return inner->ReadExemplars(out);
    }

    std::unique_ptr<SeriesIterator> inner;
    InputCalls& calls;
  };

  std::unique_ptr<SeriesSet> list_;
  InputCalls& calls_;
};

MergeInput Watched(MergeInput input, InputCalls& calls) {
  input.series = std::make_unique<WatchedList>(std::move(input.series), calls);
  return input;
}

TEST(Merge, OfNothingIsEmpty) { EXPECT_EQ(Must(Merge({}, ResetHints::kDerived, {}))->size(), 0); }

TEST(Merge, ReturnsALoneInputItself) {
  MergeInput input = InputOf(StoreOfUp({{1, FloatSample(1)}}));
  const SeriesSet* list = input.series.get();
  EXPECT_EQ(Must(Merge(InputList(InputOf({}), std::move(input)), ResetHints::kAsStored, {})).get(),
            list);
}

TEST(Merge, TheNewestWriteWinsAtAnyTimeAndOfAnyType) {
  const ModelSample histogram = HistogramSample(HistogramOf({1}));
  const ModelStore older =
      StoreOfUp({{kMinTime, FloatSample(1)}, {0, FloatSample(1)}, {kMaxTime, histogram}});
  const ModelStore newer = StoreOfUp({{kMinTime, histogram}, {kMaxTime, FloatSample(2)}});
  EXPECT_THAT(MergedUp(InputList(InputOf(older), InputOf(newer))).samples,
              ElementsAre(Pair(kMinTime, histogram), Pair(0, FloatSample(1)),
                          Pair(kMaxTime, FloatSample(2))));
}

TEST(Merge, ADeletionRemovesSamplesAndExemplarsOfItsOwnInputOnly) {
  ModelStore older = StoreOfUp({{1, FloatSample(1)}, {2, FloatSample(1)}, {4, FloatSample(1)}});
  older["up"].exemplars = {{.time = 2}, {.time = 4}};
  ModelStore newer = StoreOfUp({{3, FloatSample(2)}});
  newer["up"].exemplars = {{.time = 3}, {.time = 4}};
  MergeInput deleted = InputOf(older);
  deleted.deletions = {DeletionOf("up", {2, 3}), DeletionOf("other", {})};

  const ModelSeries merged = MergedUp(InputList(std::move(deleted), InputOf(newer)));

  EXPECT_THAT(merged.samples, ElementsAre(Pair(1, FloatSample(1)), Pair(3, FloatSample(2)),
                                          Pair(4, FloatSample(1))));
  EXPECT_THAT(merged.exemplars, ElementsAre(Exemplar{.time = 3}, Exemplar{.time = 4}));
}

TEST(Merge, ADeletionSparesWhatItExcepts) {
  const DeletePredicate deletion{.any_of = {SelectorOf("a"), SelectorOf("b")},
                                 .none_of = {SelectorOf(R"({keep="yes"})")}};
  const auto applies = [&](std::string_view text) {
    const Labels labels = LabelsOf(text);
    return deletion.AppliesTo(labels.view());
  };
  EXPECT_TRUE(applies("b"));
  EXPECT_FALSE(applies("c"));
  EXPECT_FALSE(applies(R"(a{keep="yes"})"));
}

TEST(Merge, DerivesHintsAcrossInputs) {
  const auto counter = [](uint64_t count) { return HistogramSample(HistogramOf({count})); };
  const ModelStore older = StoreOfUp({{1, counter(1)}, {3, counter(3)}, {5, counter(5)}});
  const ModelStore newer = StoreOfUp({{2, counter(9)}, {4, counter(4)}});
  std::vector<ResetHint> hints;
  for (const auto& [time, sample] :
       MergedUp(InputList(InputOf(older), InputOf(newer)), ResetHints::kDerived).samples) {
    hints.push_back(sample.histogram->reset_hint);
  }
  using enum ResetHint;
  EXPECT_THAT(hints, ElementsAre(kUnknown, kNoReset, kUnknown, kNoReset, kNoReset));
}

TEST(Merge, ReadsAnInputOnlyOnReachingItAndCopiesNothingThatDoesNotOverlap) {
  InputCalls early;
  InputCalls late;
  const auto list = Must(Merge(InputList(Watched(InputOf(StoreOfUp({{9, FloatSample(1)}})), late),
                                         Watched(InputOf(StoreOfUp({{1, FloatSample(1)}})), early)),
                               ResetHints::kDerived, {}));
  late = {};
  const auto iter = list->NewIterator();
  ASSERT_OK(iter->Seek(0));

  const SampleBatchView first = Must(iter->Next());
  EXPECT_EQ(first.times.data(), early.last_batch);
  EXPECT_EQ(late.seeks + late.nexts, 0);
  const SampleBatchView second = Must(iter->Next());
  EXPECT_EQ(second.times.data(), late.last_batch);
  EXPECT_TRUE(Must(iter->Next()).empty());
}

TEST(Merge, GathersInterleavedFloatsIntoLargeBatches) {
  ModelStore stores[3];
  for (Timestamp time = 0; time < 900; ++time) stores[time % 3]["up"].samples[time];
  const auto list =
      Must(Merge(InputList(InputOf(stores[0]), InputOf(stores[1]), InputOf(stores[2])),
                 ResetHints::kAsStored, {}));
  const auto iter = list->NewIterator();
  ASSERT_OK(iter->Seek(0));
  EXPECT_EQ(Must(iter->Next()).size(), 900);
}

TEST(Merge, PassesOnAnInputsError) {
  InputCalls calls{.next_status = absl::DataLossError("damaged")};
  const ModelStore store = StoreOfUp({{1, FloatSample(1)}});
  const auto list = Must(
      Merge(InputList(InputOf(store), Watched(InputOf(store), calls)), ResetHints::kDerived, {}));
  EXPECT_THAT(ReadContents(*list), FailsWith(absl::StatusCode::kDataLoss, "damaged"));
}

TEST(Merge, KeepsToItsMemoryBudgetAndStopsWhenCancelled) {
  ModelStore store;
  for (int i = 0; i < 3000; ++i) store[Cat("m", i)];
  const auto merge = [&](const ReadContext& context) {
    return Merge(InputList(InputOf(store), InputOf(store)), ResetHints::kAsStored, context);
  };
  MemoryBudget byte_a_series(3000, "--flag");
  {
    const auto list = Must(merge({.memory = &byte_a_series}));
    EXPECT_GT(byte_a_series.used(), 0);
  }
  EXPECT_EQ(byte_a_series.used(), 0);
  MemoryBudget tiny(500, "--flag");
  EXPECT_THAT(merge({.memory = &tiny}), FailsWith(absl::StatusCode::kOutOfRange, "--flag"));
  const std::atomic<bool> cancelled = true;
  EXPECT_THAT(merge({.cancelled = &cancelled}), FailsWith(absl::StatusCode::kCancelled, ""));
}

TEST(Merge, AgreesWithASortedMap) {
  for (uint64_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    std::mt19937_64 random(seed);
    const auto any_range = [&](uint64_t widest) {
      const auto min = static_cast<Timestamp>(random() % 200) - 100;
      return TimeRange{min, min + static_cast<Timestamp>(random() % widest)};
    };
    ModelStore expected;
    std::vector<MergeInput> inputs;
    for (uint64_t count = 1 + random() % 6; count > 0; --count) {
      ModelStore store(RandomContents(random, seed % 10 == 0 ? 50 : random() % 5, any_range(200)));
      store.max_batch_samples = 1 + random() % 40;
      MergeInput& input = inputs.emplace_back(InputOf(store));
      while (random() % 2 == 0) {
        input.deletions.push_back(DeletionOf(R"({__name__=~"m[01]"})", any_range(80)));
        store.Delete(*input.deletions.back());
      }
      expected.Write(store.contents);
    }
    const bool derive = seed % 2 == 0;
    const auto merged =
        Must(Merge(std::move(inputs), derive ? ResetHints::kDerived : ResetHints::kAsStored, {}));
    ASSERT_EQ(Must(ReadContents(*merged)),
              derive ? WithDerivedHints(expected.contents) : expected.contents);
  }
}

TEST(Merge, AgreesWithASortedMapOnLongRuns) {
  std::mt19937_64 random(1);
  ModelStore stores[3];
  for (Timestamp time = 0; time < 20'000;) {
    const uint64_t owner = random() % 3;
    stores[owner].max_batch_samples = 3000;
    auto& samples = stores[owner]["up"].samples;
    for (uint64_t run = random() % 300 == 0 ? 400 : 2; run > 0; --run) {
      samples[time++] = FloatSample(owner);
    }
    time -= random() % 2;
  }
  ModelStore expected;
  for (const ModelStore& store : stores) expected.Write(store.contents);
  EXPECT_EQ(MergedUp(InputList(InputOf(stores[0]), InputOf(stores[1]), InputOf(stores[2]))),
            expected["up"]);
}

TEST(SampleValues, GeneratedHistogramsAreValid) {
  std::mt19937_64 random(1);
  Histogram histogram = RandomHistogram(random);
  for (int i = 0; i < 5000; ++i) {
    histogram = NextHistogram(histogram, random);
    Histogram normalized = histogram;
    ASSERT_OK(NormalizeHistogram(normalized));
    ASSERT_EQ(normalized, histogram);
  }
}

}  // namespace
}  // namespace millrace::storage
