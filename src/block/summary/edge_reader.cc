#include "block/summary/edge_reader.h"

#include <algorithm>

namespace millrace::block {
namespace {

constexpr size_t kMaxKnownCuts = 1024;

void CutAtEdges(std::span<const Timestamp> times, const storage::Folding& folding, TimeRange part,
                std::vector<ChunkPiece>& pieces) {
  pieces.clear();
  auto next = std::ranges::lower_bound(times, part.min);
  while (next != times.end() && *next <= part.max) {
    const Timestamp end = folding.EndFrom(*next);
    if (end == kMaxTime) return;
    const auto first = next;
    next =
        std::upper_bound(first, times.end(), std::min({end, folding.StartFrom(*first), part.max}));
    if (*first <= end - folding.width_ms) continue;
    pieces.push_back({{*first, next[-1]},
                      static_cast<uint32_t>(first - times.begin()),
                      static_cast<uint32_t>(next - times.begin() - 1)});
  }
}

}  // namespace

void EdgeReader::Start(const SeriesPage& page, size_t series, CacheAs cache_as) {
  const SeriesPage::Series& one = page.series[series];
  chunks_.Start(page.data, one.samples_begin, one.exemplars_begin, one.range, cache_as);
  chunk_ = {};
  cuts_met_ = 0;
}

KnownCuts::Cut& EdgeReader::NextCut(const storage::Folding& folding) {
  if (std::exchange(known_.folding, folding) != folding) known_.cuts.clear();
  const size_t at = std::min(cuts_met_++, kMaxKnownCuts - 1);
  if (at >= known_.cuts.size()) known_.cuts.resize(at + 1);
  return known_.cuts[at];
}

absl::StatusOr<std::span<const ChunkPiece>> EdgeReader::Cut(const storage::Folding& folding,
                                                            TimeRange& part) {
  if (chunk_.body.empty() || chunk_.last_time < part.min) {
    chunk_ = {};
    times_ = {};
    values_ = {};
    chunks_.SkipPagesBefore(part.min);
    while (chunk_.body.empty()) {
      if (chunks_.at_end())
        return block_.Damaged("a summary's samples are missing from the page",
                              chunks_.page_offset());
      MR_TRY(chunks_.Take({.min = part.min}, chunk_));
    }
  }
  KnownCuts::Cut& cut = NextCut(folding);
  const auto [shared_times, rest] = SharedTimesOf(chunk_);
  if (!shared_times.empty()) after_times_ = rest;
  if (shared_times.empty() || cut.shared_times != shared_times || cut.part != part) {
    if (times_.empty()) {
      MR_ASSIGN(const DecodedTimes decoded, decoder_.DecodeTimes(chunk_));
      times_ = decoded.times;
      after_times_ = decoded.rest;
    }
    cut.shared_times = shared_times;
    cut.part = part;
    cut.chunk_size = times_.size();
    CutAtEdges(times_, folding, part, cut.pieces);
  }
  chunk_size_ = cut.chunk_size;
  part =
      chunk_.last_time >= part.max ? TimeRange::Empty() : TimeRange{chunk_.last_time + 1, part.max};
  return cut.pieces;
}

absl::StatusOr<const FloatBits*> EdgeReader::Values(size_t count) {
  if (count > values_.size()) {
    // A chunk with a second edge may have many.
    MR_ASSIGN(values_, decoder_.DecodeFirstFloats(chunk_, after_times_, chunk_size_,
                                                  values_.empty() ? count : chunk_size_));
  }
  return values_.data();
}

size_t EdgeReader::memory_bytes() const {
  constexpr size_t kUsualCutBytes = sizeof(KnownCuts::Cut) + 4 * sizeof(ChunkPiece);
  return chunks_.memory_bytes() + decoder_.memory_bytes() + known_.cuts.size() * kUsualCutBytes;
}

}  // namespace millrace::block
