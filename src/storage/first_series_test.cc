#include "storage/first_series.h"

#include <random>
#include <set>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "model/testing/label_text.h"
#include "storage/dedup/replica_join.h"

namespace millrace::storage {
namespace {

// Series without samples, which count how often one is visited.
class VisitedLabels final : public SeriesSet {
 public:
  explicit VisitedLabels(const std::set<Labels>& all) : series(all.begin(), all.end()) {}

  size_t size() const override { return series.size(); }
  std::unique_ptr<SeriesIterator> NewIterator() const override {
    return std::make_unique<Iterator>(*this);
  }

  const std::vector<Labels> series;
  mutable size_t visits = 0;

 private:
  class Iterator final : public SeriesIterator {
   public:
    explicit Iterator(const VisitedLabels& list) : list_(list) {}

    absl::Status Seek(size_t index) override {
      ++list_.visits;
      index_ = index;
      return absl::OkStatus();
    }
    LabelsView labels() const override { return list_.series.at(index_).view(); }
    absl::StatusOr<SampleBatchView> Next() override { return SampleBatchView(); }
    absl::Status ReadExemplars(std::vector<Exemplar>& /*out*/) override { return absl::OkStatus(); }

   private:
    const VisitedLabels& list_;
    size_t index_ = 0;
  };
};

std::vector<uint32_t> FirstBySortingAll(const SeriesSet& list, const SeriesLimit& limit) {
  const SeriesGroups groups =
      Must(SeriesGroups::Build(list, ReplicaRewrite(limit.replica_labels), {}));
  std::vector<uint32_t> first;
  for (size_t group = 0; group < std::min(limit.count, groups.size()); ++group) {
    for (const size_t member : groups[group]) first.push_back(static_cast<uint32_t>(member));
  }
  std::ranges::sort(first);
  return first;
}

TEST(FindFirstSeries, AgreesWithSortingAllWhereverTheReplicaLabelsSort) {
  const std::vector<std::string> replica_labels = {"d", "b"};
  const std::vector<std::string> values = {"1", "2", "p-shard-1-0", "p-shard-1-1"};
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    std::set<Labels> all;
    for (uint64_t i = 0; i <= seed; ++i) {
      std::vector<LabelView> labels = {{"__name__", values[random() % 2]}};
      for (const char* name : {"a", "b", "c", "d", "e"}) {
        if (random() % 3 != 0) labels.push_back({name, values[random() % values.size()]});
      }
      all.emplace(labels);
    }
    const VisitedLabels list(all);
    const SeriesLimit limit = {1 + random() % 12, std::span(replica_labels).first(seed % 3)};
    ASSERT_EQ(Must(FindFirstSeries(list, limit, {})), FirstBySortingAll(list, limit)) << seed;
  }
}

TEST(FindFirstSeries, VisitsFewSeriesOfAPair) {
  for (const std::string name : {"__replica__", "prometheus_replica"}) {
    std::set<Labels> all;
    for (int i = 0; i < 10'000; ++i)
      all.insert(LabelsOf(Cat("m{", name, "=\"", i % 2, "\",pod=\"", i / 2, "\"}")));
    const VisitedLabels list(all);
    const SeriesLimit limit = {10, {&name, 1}};
    const std::vector<uint32_t> first = Must(FindFirstSeries(list, limit, {}));
    EXPECT_LT(list.visits, 100) << name;
    EXPECT_EQ(first.size(), 20);
    EXPECT_EQ(first, FirstBySortingAll(list, limit));
  }
}

}  // namespace
}  // namespace millrace::storage
