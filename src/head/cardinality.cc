#include "head/cardinality.h"

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "head/head.h"

namespace millrace::head {
namespace {

// Keeps the labels with the largest counts.
class TopLabels {
 public:
  explicit TopLabels(size_t limit) : limit_(limit) {}

  void Add(uint64_t count, index::LabelId label) {
    heap_.emplace_back(count, label);
    std::ranges::push_heap(heap_, std::greater());
    if (heap_.size() <= limit_) return;
    std::ranges::pop_heap(heap_, std::greater());
    heap_.pop_back();
  }

  std::vector<NamedCount> Take(const index::LabelPool& pool, std::string (*name_of)(LabelView)) {
    std::ranges::sort_heap(heap_, std::greater());
    std::vector<NamedCount> counts;
    counts.reserve(heap_.size());
    for (const auto& [count, label] : heap_) counts.push_back({name_of(pool.view(label)), count});
    return counts;
  }

 private:
  const size_t limit_;
  std::vector<std::pair<uint64_t, index::LabelId>> heap_;
};

}  // namespace

HeadCardinality MeasureCardinality(const Head& head, size_t limit) {
  const index::LabelPool& pool = head.index().labels();
  HeadCardinality result = {.series = head.index().size(), .range = head.store().range()};
  TopLabels metrics(limit);
  TopLabels values(limit);
  TopLabels bytes(limit);
  TopLabels labels(limit);
  for (index::NameId name = 0, names = pool.name_count(); name < names; ++name) {
    const index::LabelId newest = pool.newest_label(name);
    uint64_t value_count = 0;
    uint64_t byte_count = 0;
    for (index::LabelId label = newest; label != index::kNoSymbol;
         label = pool.older_label(label)) {
      const LabelView text = pool.view(label);
      const uint64_t series = pool.series_count(label);
      ++value_count;
      byte_count += series * (text.name.size() + text.value.size());
      labels.Add(series, label);
      if (text.name == kMetricNameLabel) metrics.Add(series, label);
    }
    result.labels += value_count;
    values.Add(value_count, newest);
    bytes.Add(byte_count, newest);
  }
  const auto by_name = [](LabelView label) { return std::string(label.name); };
  result.series_by_metric = metrics.Take(pool, [](LabelView l) { return std::string(l.value); });
  result.values_by_name = values.Take(pool, by_name);
  result.bytes_by_name = bytes.Take(pool, by_name);
  result.series_by_label = labels.Take(pool, [](LabelView l) { return Cat(l.name, "=", l.value); });
  return result;
}

}  // namespace millrace::head
