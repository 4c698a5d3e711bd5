#include "query_cache/splice.h"

#include <algorithm>

namespace millrace::query_cache {
namespace {

using promql::ResultSeries;

struct SeriesPiece {
  const ResultSeries* series;
  TimeRange steps;
};

// Joins the floats, or the histograms, of the pieces of one series.
template <typename Value>
void JoinPoints(std::span<const SeriesPiece> pieces, std::vector<Timestamp> ResultSeries::*times,
                std::vector<Value> ResultSeries::*values, ResultSeries& out) {
  const auto inside = [times](const SeriesPiece& piece) {
    const std::vector<Timestamp>& all = piece.series->*times;
    return std::span(std::ranges::lower_bound(all, piece.steps.min),
                     std::ranges::upper_bound(all, piece.steps.max));
  };
  size_t count = 0;
  for (const SeriesPiece& piece : pieces) count += inside(piece).size();
  (out.*times).reserve(count);
  (out.*values).reserve(count);
  for (const SeriesPiece& piece : pieces) {
    const auto kept = inside(piece);
    const auto first =
        (piece.series->*values).begin() + (kept.data() - (piece.series->*times).data());
    (out.*times).insert((out.*times).end(), kept.begin(), kept.end());
    (out.*values).insert((out.*values).end(), first, first + std::ssize(kept));
  }
}

// Replaces `pieces` with those of the next series in label order. `next` has an index for each
// part.
void TakeNextSeries(std::span<const SplicePart> parts, std::vector<size_t>& next,
                    std::vector<SeriesPiece>& pieces) {
  const auto front = [&](size_t i) {
    return next[i] < parts[i].series->size() ? &(*parts[i].series)[next[i]] : nullptr;
  };
  const ResultSeries* least = nullptr;
  for (size_t i = 0; i < parts.size(); ++i) {
    const ResultSeries* series = front(i);
    if (series != nullptr && (least == nullptr || series->labels < least->labels)) least = series;
  }
  pieces.clear();
  for (size_t i = 0; i < parts.size() && least != nullptr; ++i) {
    const ResultSeries* series = front(i);
    if (series == nullptr || (series != least && series->labels != least->labels)) continue;
    pieces.push_back({series, parts[i].steps});
    ++next[i];
  }
}

}  // namespace

absl::StatusOr<ResultSeriesList> Splice(std::span<const SplicePart> parts,
                                        const storage::ReadContext& context,
                                        MemoryReservation& memory) {
  constexpr size_t kSeriesBetweenChecks = 256;
  ResultSeriesList spliced;
  std::vector<size_t> next(parts.size());
  std::vector<SeriesPiece> pieces;
  for (size_t seen = 0;; ++seen) {
    if (seen % kSeriesBetweenChecks == 0) MR_TRY(context.Check());
    TakeNextSeries(parts, next, pieces);
    if (pieces.empty()) return spliced;
    ResultSeries series = {.labels = pieces[0].series->labels};
    JoinPoints(pieces, &ResultSeries::times, &ResultSeries::values, series);
    JoinPoints(pieces, &ResultSeries::histogram_times, &ResultSeries::histograms, series);
    if (series.times.empty() && series.histograms.empty()) continue;
    MR_TRY(memory.Grow(sizeof(series) + BytesOf(series)));  // The list grows by doubling.
    spliced.push_back(std::move(series));
  }
}

}  // namespace millrace::query_cache
