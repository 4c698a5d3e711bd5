#include <algorithm>
#include <vector>

#include "base/sort.h"
#include "index/search.h"

// Text is compared only to rank the distinct labels. Series are then sorted by those ranks, a
// position at a time, and only ties go on to the next position.

namespace millrace::index {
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

constexpr size_t kRankedBetweenChecks = 1 << 16;
constexpr size_t kMaxCountedRanks = 1 << 14;

// Calls visit(run) for each run of neighbours with one key.
template <typename T, typename Key, typename Visit>
void ForEachTie(std::span<T> items, Key key, Visit visit) {
  for (size_t first = 0, end = 0; first < items.size(); first = end) {
    while (end < items.size() && items[end].*key == items[first].*key) ++end;
    visit(items.subspan(first, end - first));
  }
}

// Sorts the values of one label name. The sort key is the first eight bytes after their common
// prefix.
absl::Status SortValues(const LabelPool& pool, std::span<RankedLabel> labels,
                        KeepGoing keep_going) {
  std::string_view shared = pool.value_of(labels[0].label);
  for (const RankedLabel& item : labels) {
    const auto differ = std::ranges::mismatch(shared, pool.value_of(item.label));
    shared = shared.substr(0, differ.in1 - shared.begin());
  }
  for (RankedLabel& item : labels) {
    uint64_t start = 0;
    pool.value_of(item.label).copy(reinterpret_cast<char*>(&start), sizeof(start), shared.size());
    item.key = __builtin_bswap64(start);
  }
  const auto less = [&pool](const RankedLabel& a, const RankedLabel& b) {
    return a.key != b.key ? a.key < b.key : pool.value_of(a.label) < pool.value_of(b.label);
  };
  return SortInPieces(labels, less, keep_going);
}

// Returns each label's rank, from 1, indexed by label id. A label that none of the series has gets
// 0.
absl::StatusOr<Buffer<uint32_t>> RankLabels(const SeriesIndex& index,
                                            std::span<const SeriesId> series,
                                            KeepGoing keep_going) {
  const LabelPool& pool = index.labels();
  Buffer<uint32_t> ranks;
  ranks.resize(pool.size(), 0);
  Buffer<RankedLabel> used;
  for (size_t i = 0; i < series.size(); ++i) {
    if ((i + 1) % kRankedBetweenChecks == 0) MR_TRY(keep_going());
    index.ForEachLabel(series[i], [&](LabelId label) {
      if (std::exchange(ranks[label], 1) == 0) used.push_back({pool.name_of(label), label});
    });
  }
  const auto by_key = [](const RankedLabel& a, const RankedLabel& b) { return a.key < b.key; };
  MR_TRY(SortInPieces(std::span<RankedLabel>(used), by_key, keep_going));
  std::vector<std::span<RankedLabel>> names;
  ForEachTie(std::span<RankedLabel>(used), &RankedLabel::key,
             [&](auto run) { names.push_back(run); });
  std::ranges::sort(names, {}, [&pool](auto run) { return pool.view(run[0].label).name; });
  uint32_t rank = 0;
  for (const std::span<RankedLabel> values : names) {
    MR_TRY(SortValues(pool, values, keep_going));
    for (const RankedLabel& item : values) ranks[item.label] = ++rank;
  }
  return ranks;
}

// A counting sort, in place. Most ties differ in a name or a target, of which there are few.
bool SortIfRanksAreClose(std::span<RankedSeries> items, Buffer<uint32_t>& scratch) {
  uint32_t least = UINT32_MAX;
  uint32_t most = 0;
  for (const RankedSeries& item : items) {
    least = std::min(least, item.rank);
    most = std::max(most, item.rank);
  }
  const size_t ranks = size_t{most} - least + 1;
  if (ranks > std::min(4 * items.size(), kMaxCountedRanks)) return false;
  scratch.assign(2 * ranks, 0);
  const std::span<uint32_t> next(scratch.data(), ranks);
  const std::span<uint32_t> ends(scratch.data() + ranks, ranks);
  for (const RankedSeries& item : items) ++ends[item.rank - least];
  for (uint32_t rank = 0, sum = 0; rank < ranks; ++rank) {
    next[rank] = sum;
    ends[rank] = sum += ends[rank];
  }
  for (size_t rank = 0; rank < ranks; ++rank) {
    // Each swap puts one item in its place. They do not wait for each other's cache misses.
    while (next[rank] < ends[rank]) {
      for (size_t at = next[rank]; at < ends[rank]; ++at)
        std::swap(items[at], items[next[items[at].rank - least]++]);
    }
  }
  return true;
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

// Ranking must clear an array with an entry for every label of the head, so for a few series it is
// cheaper to compare text.
bool AreTooFewToRank(const SeriesIndex& index, size_t series) {
  constexpr size_t kLabelsClearedPerComparison = 4096;
  return series <= 1 + index.labels().size() / kLabelsClearedPerComparison;
}

}  // namespace

size_t BytesToSort(const SeriesIndex& index, std::span<const SeriesId> series) {
  const size_t all_labels = index.labels().size();
  const bool are_few = AreTooFewToRank(index, series.size());
  size_t labels = 0;  // A label takes a byte or more of a list.
  for (size_t i = 0; i < series.size() && (are_few || labels < all_labels); ++i)
    labels += index.label_list(series[i]).size();
  if (are_few) return labels * sizeof(LabelView);
  const size_t counted = std::min({all_labels + 1, 4 * series.size(), kMaxCountedRanks});
  return (all_labels + 2 * counted) * sizeof(uint32_t) +
         std::max(std::min(labels, all_labels) * sizeof(RankedLabel),
                  series.size() * sizeof(RankedSeries));
}

absl::Status SortByLabels(const SeriesIndex& index, std::span<SeriesId> series,
                          KeepGoing keep_going) {
  if (AreTooFewToRank(index, series.size())) {
    SortFewByText(index, series);
    return absl::OkStatus();
  }
  MR_ASSIGN(const Buffer<uint32_t> ranks, RankLabels(index, series, keep_going));
  Buffer<RankedSeries> items;
  items.reserve(series.size());
  for (const SeriesId id : series) items.push_back({0, 0, id});

  std::vector<std::span<RankedSeries>> ties = {items};
  Buffer<uint32_t> counts;
  const auto by_rank = [](const RankedSeries& a, const RankedSeries& b) { return a.rank < b.rank; };
  for (size_t unchecked = 0; !ties.empty();) {
    const std::span<RankedSeries> tie = ties.back();
    ties.pop_back();
    unchecked += tie.size();
    if (unchecked >= kRankedBetweenChecks) {
      unchecked = 0;
      MR_TRY(keep_going());
    }
    for (size_t i = 0; i < tie.size(); ++i) {
      if (i + 16 < tie.size()) __builtin_prefetch(index.label_list(tie[i + 16].series).data());
      RankedSeries& item = tie[i];
      const std::string_view list = index.label_list(item.series);
      const char* at = list.data() + item.list_offset;
      item.rank = at == list.end() ? 0 : ranks[LoadTrustedVarint(at)];
      item.list_offset = at - list.data();
    }
    if (!std::ranges::is_sorted(tie, by_rank) && !SortIfRanksAreClose(tie, counts))
      MR_TRY(SortInPieces(tie, by_rank, keep_going));
    ForEachTie(tie, &RankedSeries::rank, [&ties](auto run) {
      if (run.size() > 1 && run[0].rank != 0) ties.push_back(run);
    });
  }
  for (size_t i = 0; i < series.size(); ++i) series[i] = items[i].series;
  return absl::OkStatus();
}

}  // namespace millrace::index
