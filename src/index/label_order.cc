#include "index/label_order.h"

#include <algorithm>
#include <vector>

// Text is compared only to rank the distinct labels. Series are then sorted by those ranks, a
// position at a time, and only ties go on to the next position.

namespace millrace {
namespace {

struct RankedLabel {
  uint64_t key;
  LabelId label;
};

struct RankedSeries {
  uint32_t rank;
  uint32_t list_offset;  // Of the label after the one ranked.
  SeriesId series;
};
static_assert(sizeof(RankedSeries) == kSortBytesPerSeries);

// Calls visit(run) for each run of neighbours with one key.
template <typename T, typename Key, typename Visit>
void ForEachTie(std::span<T> items, Key key, Visit visit) {
  for (size_t first = 0, end = 0; first < items.size(); first = end) {
    while (end < items.size() && items[end].*key == items[first].*key) ++end;
    visit(items.subspan(first, end - first));
  }
}

// Sorts the values of one name. The key is the first eight bytes in which they can differ.
void SortValues(const LabelPool& table, std::span<RankedLabel> labels) {
  std::string_view shared = table.value_of(labels[0].label);
  for (const RankedLabel& item : labels) {
    const auto differ = std::ranges::mismatch(shared, table.value_of(item.label));
    shared = shared.substr(0, differ.in1 - shared.begin());
  }
  for (RankedLabel& item : labels) {
    uint64_t start = 0;
    table.value_of(item.label).copy(reinterpret_cast<char*>(&start), sizeof(start), shared.size());
    item.key = __builtin_bswap64(start);
  }
  std::ranges::sort(labels, [&table](const RankedLabel& a, const RankedLabel& b) {
    return a.key != b.key ? a.key < b.key : table.value_of(a.label) < table.value_of(b.label);
  });
}

// By label id, from 1; 0 for a label that none of the series has.
Buffer<uint32_t> RankLabels(const SeriesIndex& index, std::span<const SeriesId> series) {
  const LabelPool& table = index.labels();
  Buffer<uint32_t> ranks;
  ranks.resize(table.size(), 0);
  Buffer<RankedLabel> used;
  for (const SeriesId id : series) {
    index.ForEachLabel(id, [&](LabelId label) {
      if (std::exchange(ranks[label], 1) == 0) used.push_back({table.name_of(label), label});
    });
  }
  std::ranges::sort(used, {}, &RankedLabel::key);
  std::vector<std::span<RankedLabel>> names;
  ForEachTie(std::span<RankedLabel>(used), &RankedLabel::key,
             [&](auto run) { names.push_back(run); });
  std::ranges::sort(names, {}, [&table](auto run) { return table.view(run[0].label).name; });
  uint32_t rank = 0;
  for (const std::span<RankedLabel> values : names) {
    SortValues(table, values);
    for (const RankedLabel& item : values) ranks[item.label] = ++rank;
  }
  return ranks;
}

void SortFewByText(const SeriesIndex& index, std::span<SeriesId> series) {
  std::vector<std::pair<std::vector<LabelView>, SeriesId>> labelled(series.size());
  for (size_t i = 0; i < series.size(); ++i) {
    index.ReadLabels(series[i], labelled[i].first);
    labelled[i].second = series[i];
  }
  std::ranges::sort(
      labelled, [](const auto& a, const auto& b) { return CompareLabels(a.first, b.first) < 0; });
  for (size_t i = 0; i < series.size(); ++i) series[i] = labelled[i].second;
}

}  // namespace

void SortByLabels(const SeriesIndex& index, std::span<SeriesId> series) {
  // Ranking clears an array with a place for every label of the head.
  constexpr size_t kLabelsClearedPerComparison = 4096;
  if (series.size() <= 1 + index.labels().size() / kLabelsClearedPerComparison) {
    return SortFewByText(index, series);
  }
  const Buffer<uint32_t> ranks = RankLabels(index, series);
  Buffer<RankedSeries> items;
  items.reserve(series.size());
  for (const SeriesId id : series) items.push_back({0, 0, id});

  std::vector<std::span<RankedSeries>> ties = {items};
  while (!ties.empty()) {
    const std::span<RankedSeries> tie = ties.back();
    ties.pop_back();
    for (RankedSeries& item : tie) {
      const std::string_view list = index.label_list(item.series);
      const char* at = list.data() + item.list_offset;
      item.rank = at == list.end() ? 0 : ranks[LoadTrustedVarint(at)];
      item.list_offset = at - list.data();
    }
    if (!std::ranges::is_sorted(tie, {}, &RankedSeries::rank)) {
      std::ranges::sort(tie, {}, &RankedSeries::rank);
    }
    ForEachTie(tie, &RankedSeries::rank, [&ties](auto run) {
      if (run.size() > 1 && run[0].rank != 0) ties.push_back(run);
    });
  }
  for (size_t i = 0; i < series.size(); ++i) series[i] = items[i].series;
}

}  // namespace millrace
