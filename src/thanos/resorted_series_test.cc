#include "thanos/resorted_series.h"

#include <map>
#include <numeric>
#include <random>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "storage/testing/model_store.h"

namespace millrace::thanos {
namespace {

absl::StatusOr<std::vector<size_t>> WalkResorted(const storage::ModelStore& store,
                                                 const ExternalLabelView& labels,
                                                 const storage::ReadContext& context,
                                                 size_t run_bytes) {
  const std::unique_ptr<storage::SeriesSet> list = Must(store.Select({}, {}, {}));
  ResortedSeries order(*list, labels, context, run_bytes);
  std::vector<size_t> indexes;
  while (true) {
    MR_ASSIGN(const std::optional<size_t> index, order.Next());
    if (!index) return indexes;
    indexes.push_back(*index);
  }
}

Labels RandomFewLabels(std::mt19937_64& random, int one_in) {
  std::vector<LabelView> labels;
  for (const char* name : {"a", "b", "c", "d", "e"}) {
    if (random() % one_in == 0) labels.push_back({name, random() % 2 == 0 ? "1" : "2"});
  }
  return Labels(labels);
}

TEST(ResortedSeries, IsAStableSortOfTheChangedLabels) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    storage::ModelStore store;
    for (size_t i = random() % 60; i > 0; --i)
      store.contents[RandomFewLabels(random, 2)].samples[0] = storage::FloatSample(1);
    const Labels external = RandomFewLabels(random, 4);
    const Labels dropped = RandomFewLabels(random, 4);
    std::vector<std::string> replica_labels;
    for (const LabelView& label : dropped.view()) replica_labels.emplace_back(label.name);

    std::vector<std::map<std::string, std::string_view>> changed;
    for (const auto& [stored, series] : store.contents) {
      auto& pairs = changed.emplace_back();
      for (const LabelView& label : stored.view()) {
        const bool is_external = !LabelValue(external.view(), label.name).empty();
        pairs[Cat(is_external ? "exported_" : "", label.name)] = label.value;
      }
      for (const LabelView& label : external.view()) pairs[Cat(label.name)] = label.value;
      for (const std::string& name : replica_labels) pairs.erase(name);
    }
    std::vector<size_t> expected(changed.size());
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected, [&](size_t a, size_t b) { return changed[a] < changed[b]; });

    const ExternalLabelView labels(external.view(), replica_labels);
    EXPECT_EQ(Must(WalkResorted(store, labels, {}, 1 << random() % 14)), expected) << seed;
  }
}

TEST(ResortedSeries, SortsInFarLessMemoryThanTheLabelsTake) {
  constexpr size_t kSeries = 2000;
  storage::ModelStore store;
  for (size_t i = 0; i < kSeries; ++i) {
    store[Cat(R"(up{replica=")", i % 2, R"(", text=")", std::string(500, 'x'), i, R"("})")]
        .samples[0] = storage::FloatSample(1);
  }
  const std::vector<std::string> replica_labels = {"replica"};
  const ExternalLabelView labels({}, replica_labels);
  MemoryBudget enough(100'000, "--budget");
  EXPECT_EQ(Must(WalkResorted(store, labels, {.memory = &enough}, 50'000)).size(), kSeries);
  MemoryBudget too_little(40'000, "--budget");
  EXPECT_TRUE(
      absl::IsOutOfRange(WalkResorted(store, labels, {.memory = &too_little}, 50'000).status()));

  const std::vector<std::string> absent = {"node"};
  MemoryBudget none(0, "--budget");
  EXPECT_OK(WalkResorted(store, {{}, absent}, {.memory = &none}, 50'000));
}

}  // namespace
}  // namespace millrace::thanos
