#include "storage/lookup.h"

#include <algorithm>
#include <iterator>

#include <absl/container/flat_hash_set.h>

#include "base/sort.h"
#include "base/text.h"

namespace millrace {
namespace {

// A short text lies inside its string, and a longer one has a heap block with a header.
size_t StringBytes(std::string_view text) {
  return sizeof(std::string) + (text.size() < sizeof(std::string) / 2 ? 0 : text.size() + 16);
}

}  // namespace

absl::StatusOr<bool> IsPresentIn(TimeRange range, SeriesCursor& cursor) {
  bool has_earlier = false;
  while (true) {
    MR_ASSIGN(const SampleBatchView batch, cursor.Next());
    if (batch.empty()) return false;
    const auto first = std::ranges::lower_bound(batch.times, range.min);
    has_earlier = has_earlier || first != batch.times.begin();
    if (first != batch.times.end()) return has_earlier || *first <= range.max;
  }
}

absl::StatusOr<std::vector<std::string>> LookUpInList(const SeriesList& list,
                                                      const LabelLookup& lookup,
                                                      const ReadContext& context) {
  constexpr size_t kSeriesBetweenChecks = 1024;
  absl::flat_hash_set<std::string> found;
  MemoryLease lease(context.memory);
  std::vector<std::string_view> fresh;
  const std::unique_ptr<SeriesCursor> cursor = list.NewCursor();
  for (size_t series = 0; series < list.size(); ++series) {
    if (series % kSeriesBetweenChecks == 0) MR_TRY(context.Check());
    MR_TRY(cursor->Seek(series));
    fresh.clear();
    for (const LabelView& label : cursor->labels()) {
      if (!lookup.values_of.empty() && label.name != lookup.values_of) continue;
      const std::string_view text = lookup.values_of.empty() ? label.name : label.value;
      if (!found.contains(ToAbsl(text))) fresh.push_back(text);
    }
    if (fresh.empty()) continue;
    MR_ASSIGN(const bool present, IsPresentIn(lookup.range, *cursor));
    if (!present) continue;
    for (const std::string_view text : fresh) {
      MR_TRY(lease.Grow(sizeof(std::string) + StringBytes(text)));  // The table has spare slots.
      found.emplace(text);
    }
  }
  return FirstInOrder({found.begin(), found.end()}, lookup.limit, context);
}

absl::StatusOr<std::vector<std::string>> FirstInOrder(std::vector<std::string_view> texts,
                                                      size_t limit, const ReadContext& context) {
  if (limit < texts.size()) {
    std::ranges::nth_element(texts, texts.begin() + static_cast<ptrdiff_t>(limit));
    texts.resize(limit);
  }
  size_t bytes = texts.capacity() * sizeof(std::string_view);
  for (const std::string_view text : texts) bytes += StringBytes(text);
  MemoryLease lease(context.memory);
  MR_TRY(lease.Grow(bytes));
  MR_TRY(SortInPieces(std::span(texts), std::less(), [&] { return context.Check(); }));
  return std::vector<std::string>(texts.begin(), texts.end());
}

size_t TextsBytes(std::span<const std::string> texts) {
  size_t bytes = 0;
  for (const std::string& text : texts) bytes += StringBytes(text);
  return bytes;
}

absl::Status UniteTexts(std::vector<std::string>& texts, std::vector<std::string> more,
                        size_t limit, MemoryLease& lease) {
  if (more.empty()) return absl::OkStatus();
  const size_t most = texts.empty() ? 0 : texts.size() + more.size();
  lease.Release();
  MR_TRY(lease.Grow(TextsBytes(texts) + TextsBytes(more) + most * sizeof(std::string)));
  std::vector<std::string> united;
  united.reserve(most);
  if (texts.empty()) united.swap(more);
  std::set_union(std::move_iterator(texts.begin()), std::move_iterator(texts.end()),
                 std::move_iterator(more.begin()), std::move_iterator(more.end()),
                 std::back_inserter(united));
  united.resize(std::min(limit, united.size()));
  texts = std::move(united);
  lease.Release();
  return lease.Grow(TextsBytes(texts));
}

absl::StatusOr<std::vector<std::string>> LookUpUnion(const Source& source,
                                                     std::span<const Selector> selectors,
                                                     LabelLookup lookup,
                                                     const ReadContext& context) {
  if (selectors.empty()) return source.LookUpLabels(lookup, context);
  std::vector<std::string> texts;
  MemoryLease lease(context.memory);
  for (const Selector& selector : selectors) {
    MR_TRY(context.Check());
    lookup.selector = selector;
    MR_ASSIGN(std::vector<std::string> more, source.LookUpLabels(lookup, context));
    MR_TRY(UniteTexts(texts, std::move(more), lookup.limit, lease));
  }
  return texts;
}

}  // namespace millrace
