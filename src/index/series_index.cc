#include "index/series_index.h"

#include <absl/hash/hash.h>

#include "base/text.h"

namespace millrace::index {
namespace {

uint64_t HashLabelList(std::string_view list) { return absl::HashOf(ToAbsl(list)); }

}  // namespace

SeriesId SeriesIndex::Intern(LabelsView labels) {
  Buffer<LabelId> ids;
  for (const LabelView& label : labels) ids.push_back(labels_.Intern(label));
  Staged staged;
  staged.Add(ids);
  return InternList(staged.lists_.view(), staged.entries_[0].hash);
}

void SeriesIndex::Staged::Add(std::span<const LabelId> labels) {
  char* const list = lists_.Room(labels.size() * kMaxVarintBytes);
  char* end = list;
  for (const LabelId label : labels) end = StoreVarint(end, label);
  lists_.SetEnd(end);
  entries_.push_back({HashLabelList({list, end}), lists_.size()});
}

void SeriesIndex::InternStaged(Staged& staged, absl::FunctionRef<void(SeriesId)> found) {
  constexpr size_t kAhead = 8;
  const Buffer<Staged::Entry>& entries = staged.entries_;
  size_t start = 0;
  for (size_t i = 0; i < entries.size(); start = entries[i++].list_end) {
    if (i + kAhead < entries.size()) series_table_.Prefetch(entries[i + kAhead].hash);
    found(InternList(staged.lists_.view().substr(start, entries[i].list_end - start),
                     entries[i].hash));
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
