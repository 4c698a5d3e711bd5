#include "storage/lookup.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include <absl/container/flat_hash_set.h>

#include "base/sort.h"
#include "base/text.h"
#include "storage/transfer/export.h"

namespace millrace::storage {
namespace {

// A short text lies inside its string, and a longer one has a heap block with a header.
size_t StringBytes(std::string_view text) {
  return sizeof(std::string) + (text.size() < sizeof(std::string) / 2 ? 0 : text.size() + 16);
}

struct KeyedText {
  uint64_t key;
  std::string_view text;
};

// Strings whose first `depth` bytes are equal, if short ones are padded with zeros.
struct TextTie {
  std::span<KeyedText> items;
  size_t depth;
};

std::string_view BytesFrom(std::string_view text, size_t depth) {
  return text.substr(std::min(depth, text.size()));
}

// Sets the keys to the first eight bytes in which the texts can differ, and returns where they end.
size_t SetTextKeys(TextTie tie) {
  std::string_view shared = BytesFrom(tie.items[0].text, tie.depth);
  for (const KeyedText& item : tie.items) {
    if (shared.empty()) break;
    const std::string_view rest = BytesFrom(item.text, tie.depth);
    shared = shared.substr(0, std::ranges::mismatch(shared, rest).in1 - shared.begin());
  }
  const size_t depth = tie.depth + shared.size();
  for (KeyedText& item : tie.items) {
    uint64_t bytes = 0;
    BytesFrom(item.text, depth).copy(reinterpret_cast<char*>(&bytes), sizeof(bytes));
    item.key = __builtin_bswap64(bytes);
  }
  return depth + sizeof(uint64_t);
}

// Comparing two of a million strings costs two cache misses. So sort by an eight-byte key that is
// stored in the array itself, and load the next eight bytes only for ties.
absl::Status SortTexts(std::span<KeyedText> items, const ReadContext& context) {
  constexpr size_t kFewTexts = 16;
  const auto keep_going = [&] { return context.Check(); };
  const auto by_key = [](const KeyedText& a, const KeyedText& b) { return a.key < b.key; };
  const auto by_text = [](const KeyedText& a, const KeyedText& b) { return a.text < b.text; };
  for (std::vector<TextTie> ties = {{items, 0}}; !ties.empty();) {
    const TextTie tie = ties.back();
    ties.pop_back();
    MR_TRY(keep_going());
    const auto goes_on = [&](const KeyedText& item) { return item.text.size() > tie.depth; };
    if (std::ranges::none_of(tie.items, goes_on)) {
      MR_TRY(SortInPieces(tie.items, by_text, keep_going));
      continue;
    }
    const size_t depth = SetTextKeys(tie);
    MR_TRY(SortInPieces(tie.items, by_key, keep_going));
    for (auto first = tie.items.begin(), end = first; first != tie.items.end(); first = end) {
      while (end != tie.items.end() && end->key == first->key) ++end;
      const std::span<KeyedText> run(first, end);
      if (run.size() > kFewTexts) {
        ties.push_back({run, depth});
      } else {
        std::ranges::sort(run, by_text);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> IsPresentIn(TimeRange range, SeriesIterator& iter) {
  constexpr TimeRange kAllTime;
  return IsPresentIn(range, {&kAllTime, 1}, iter);
}

absl::StatusOr<bool> IsPresentIn(TimeRange range, std::span<const TimeRange> parts,
                                 SeriesIterator& iter) {
  for (const TimeRange part : parts) {
    MR_ASSIGN(const bool is_known, iter.IsKnownToHaveSampleIn(range.Intersect(part)));
    if (is_known) return true;
  }
  bool has_earlier = false;
  while (true) {
    MR_ASSIGN(const SampleBatchView batch, iter.Next());
    if (batch.empty()) return false;
    for (const TimeRange part : parts) {
      const std::span<const Timestamp> times = batch.Within(part).times;
      const auto first = std::ranges::lower_bound(times, range.min);
      has_earlier = has_earlier || first != times.begin();
      if (first != times.end()) return has_earlier || *first <= range.max;
    }
  }
}

// A selected series may turn out to be absent. If too many do, it selects more, and goes on after
// the last one that it has seen.
absl::StatusOr<bool> ListSeries(const Queryable& source, std::span<const Selector> selectors,
                                TimeRange range, size_t limit, const ReadContext& context,
                                absl::FunctionRef<absl::Status(LabelsView)> visit) {
  constexpr size_t kListedBetweenChecks = 1024;
  constexpr size_t kSpareSeries = 32;
  constexpr size_t kGrowth = 16;
  // Any more is as good as all, and could overflow.
  constexpr size_t kMaxCount = UINT32_MAX;
  size_t listed = 0;
  std::optional<Labels> last_seen;
  for (size_t count = limit < kMaxCount ? limit + limit / 4 + kSpareSeries : SIZE_MAX;;
       count = count < kMaxCount ? count * kGrowth : SIZE_MAX) {
    MR_ASSIGN(const auto list, SelectAny(source, selectors, WithMargin(range), context, count));
    const std::unique_ptr<SeriesIterator> iter = list->NewIterator();
    for (size_t series = 0; series < std::min(count, list->size()); ++series) {
      if (series % kListedBetweenChecks == 0) MR_TRY(context.Check());
      MR_TRY(iter->Seek(series));
      if (last_seen && std::is_lteq(CompareLabels(iter->labels(), last_seen->view()))) continue;
      if (series + 1 == count) last_seen = Labels(iter->labels());
      MR_ASSIGN(const bool present, IsPresentIn(range, *iter));
      if (!present) continue;
      if (listed++ == limit) return true;
      MR_TRY(visit(iter->labels()));
    }
    if (list->size() < count) return false;
  }
}

absl::StatusOr<std::vector<std::string>> LookUpInList(
    const SeriesSet& list, const LabelLookup& lookup, const ReadContext& context,
    const std::function<LabelsView(LabelsView)>& relabel) {
  constexpr size_t kSeriesBetweenChecks = 1024;
  absl::flat_hash_set<std::string> found;
  MemoryReservation reservation(context.memory);
  std::vector<std::string_view> fresh;
  const std::unique_ptr<SeriesIterator> iter = list.NewIterator();
  for (size_t series = 0; series < list.size(); ++series) {
    if (series % kSeriesBetweenChecks == 0) MR_TRY(context.Check());
    MR_TRY(iter->Seek(series));
    fresh.clear();
    for (const LabelView& label : relabel ? relabel(iter->labels()) : iter->labels()) {
      if (!lookup.values_of.empty() && label.name != lookup.values_of) continue;
      const std::string_view text = lookup.values_of.empty() ? label.name : label.value;
      if (!found.contains(ToAbsl(text))) fresh.push_back(text);
    }
    if (fresh.empty()) continue;
    MR_ASSIGN(const bool present, IsPresentIn(lookup.range, *iter));
    if (!present) continue;
    for (const std::string_view text : fresh) {
      // The table has spare slots.
      MR_TRY(reservation.Grow(sizeof(std::string) + StringBytes(text)));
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
  size_t string_bytes = 0;
  for (const std::string_view text : texts) string_bytes += StringBytes(text);
  // The views are freed before the strings are made.
  MemoryReservation reservation(context.memory);
  MR_TRY(reservation.Grow(texts.size() * sizeof(KeyedText) +
                          std::max(texts.capacity() * sizeof(std::string_view), string_bytes)));
  std::vector<KeyedText> items;
  items.reserve(texts.size());
  for (const std::string_view text : texts) items.push_back({0, text});
  texts = std::vector<std::string_view>();
  MR_TRY(SortTexts(items, context));

  constexpr size_t kPrefetchAhead = 8;
  std::vector<std::string> sorted;
  sorted.reserve(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    if (i + kPrefetchAhead < items.size())
      __builtin_prefetch(items[i + kPrefetchAhead].text.data());
    sorted.emplace_back(items[i].text);
  }
  return sorted;
}

size_t TextsBytes(std::span<const std::string> texts) {
  size_t bytes = 0;
  for (const std::string& text : texts) bytes += StringBytes(text);
  return bytes;
}

size_t MetadataBytes(std::span<const MetricMetadata> metadata) {
  size_t bytes = 0;
  for (const MetricMetadata& entry : metadata) {
    bytes += StringBytes(entry.family) + sizeof(uint64_t) + StringBytes(entry.help) +
             StringBytes(entry.unit);
  }
  return bytes;
}

absl::Status UniteTexts(std::vector<std::string>& texts, std::vector<std::string> more,
                        size_t limit, MemoryReservation& reservation) {
  if (more.empty()) return absl::OkStatus();
  const size_t most = texts.empty() ? 0 : texts.size() + more.size();
  reservation.Release();
  MR_TRY(reservation.Grow(TextsBytes(texts) + TextsBytes(more) + most * sizeof(std::string)));
  std::vector<std::string> united;
  united.reserve(most);
  if (texts.empty()) united.swap(more);
  std::set_union(std::move_iterator(texts.begin()), std::move_iterator(texts.end()),
                 std::move_iterator(more.begin()), std::move_iterator(more.end()),
                 std::back_inserter(united));
  united.resize(std::min(limit, united.size()));
  texts = std::move(united);
  reservation.Release();
  return reservation.Grow(TextsBytes(texts));
}

absl::StatusOr<std::vector<std::string>> LookUpUnion(const Queryable& source,
                                                     std::span<const Selector> selectors,
                                                     LabelLookup lookup,
                                                     const ReadContext& context) {
  if (selectors.empty()) return source.LookUpLabels(lookup, context);
  std::vector<std::string> texts;
  MemoryReservation reservation(context.memory);
  for (const Selector& selector : selectors) {
    MR_TRY(context.Check());
    lookup.selector = selector;
    MR_ASSIGN(std::vector<std::string> more, source.LookUpLabels(lookup, context));
    MR_TRY(UniteTexts(texts, std::move(more), lookup.limit, reservation));
  }
  return texts;
}

}  // namespace millrace::storage
