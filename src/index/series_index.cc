#include "index/series_index.h"

#include <absl/hash/hash.h>

namespace millrace {

SeriesId SeriesIndex::Intern(LabelsView labels) {
  // Neighbours in a scrape share most labels, and comparing is cheaper than hashing.
  current_labels_.clear();
  auto previous = previous_labels_.begin();
  for (const LabelView& label : labels) {
    LabelId id = kNoSymbol;
    for (; previous != previous_labels_.end(); ++previous) {
      const LabelView candidate = labels_.view(*previous);
      const int order = candidate.name.compare(label.name);
      if (order < 0) continue;
      if (order == 0 && candidate.value == label.value) id = *previous;
      if (order == 0) ++previous;
      break;
    }
    current_labels_.push_back(id != kNoSymbol ? id : labels_.Intern(label));
  }
  previous_labels_.swap(current_labels_);
  return InternSeries(previous_labels_);
}

SeriesId SeriesIndex::InternSeries(std::span<const LabelId> labels) {
  list_.clear();
  for (const LabelId label : labels) PutVarint(list_, label);
  const std::string_view list = list_.view();
  const uint64_t hash = absl::HashOf(list);
  const SeriesId known =
      series_table_.Find(hash, [&](SeriesId id) { return label_list(id) == list; });
  if (known != IdTable::kAbsent) return known;

  const SeriesId added = size_.load(std::memory_order_relaxed);
  list.copy(&lists_[lists_.Extend(list.size())], list.size());
  list_ends_[list_ends_.Extend()] = lists_.size();
  series_table_.Add(hash, [this](SeriesId id) { return absl::HashOf(label_list(id)); });
  for (const LabelId label : labels) labels_.AddPosting(label, added);
  size_.store(added + 1, std::memory_order_release);
  return added;
}

void SeriesIndex::ReadLabels(SeriesId series, std::vector<LabelView>& out) const {
  out.clear();
  ForEachLabel(series, [&](LabelId label) { out.push_back(labels_.view(label)); });
}

}  // namespace millrace
