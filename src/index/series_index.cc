#include "index/series_index.h"

#include <absl/hash/hash.h>

#include "base/text.h"

namespace millrace::index {
namespace {

uint64_t HashLabelList(std::string_view list) { return absl::HashOf(ToAbsl(list)); }

}  // namespace

SeriesId SeriesIndex::Intern(LabelsView labels) {
  Staged staged;
  Stage(labels, staged);
  return InternList(staged.lists_.view(), staged.entries_[0].hash);
}

void SeriesIndex::Stage(LabelsView labels, Staged& staged) {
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
  Stage(previous_labels_, staged);
}

void SeriesIndex::Stage(std::span<const LabelId> labels, Staged& staged) const {
  char* const list = staged.lists_.Room(labels.size() * kMaxVarintBytes);
  char* end = list;
  for (const LabelId label : labels) end = StoreVarint(end, label);
  staged.lists_.SetEnd(end);
  const uint64_t hash = HashLabelList({list, end});
  staged.entries_.push_back({hash, staged.lists_.size()});
  series_table_.Prefetch(hash);
}

void SeriesIndex::InternStaged(Staged& staged, absl::FunctionRef<void(SeriesId)> found) {
  size_t start = 0;
  for (const auto& [hash, end] : staged.entries_) {
    found(InternList(staged.lists_.view().substr(start, end - start), hash));
    start = end;
  }
  staged.entries_.clear();
  staged.lists_.clear();
}

SeriesId SeriesIndex::InternList(std::string_view list, uint64_t hash) {
  const auto hash_of = [this](SeriesId id) { return HashLabelList(label_list(id)); };
  const SeriesId added = size_.load(std::memory_order_relaxed);
  if (series_table_.size() < added) [[unlikely]]
    series_table_.Rebuild(added, hash_of);
  const SeriesId known =
      series_table_.Find(hash, [&](SeriesId id) { return label_list(id) == list; });
  if (known != IdTable::kAbsent) return known;

  const size_t start = lists_.Extend(list.size());
  list.copy(&lists_[start], list.size());
  list_ends_[list_ends_.Extend()] = static_cast<uint32_t>(lists_.size());
  if (start >> 32 != lists_.size() >> 32) list_wraps_[start >> 32] = added + 1;
  series_table_.Add(hash, hash_of);
  ForEachLabel(added, [&](LabelId label) { labels_.AddPosting(label, added); });
  size_.store(added + 1, std::memory_order_release);
  return added;
}

void SeriesIndex::ReadLabels(SeriesId series, std::vector<LabelView>& out) const {
  out.clear();
  ForEachLabel(series, [&](LabelId label) { out.push_back(labels_.view(label)); });
}

}  // namespace millrace::index
