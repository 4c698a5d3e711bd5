#pragma once

// Where a window's edge divides a summary of floats, a rate needs only the two samples beside the
// edge, and how many lie before it. The summary says that there is no reset among the others. So a
// chunk's values are decoded only up to the edge, and its times only once for all the series that
// share them.

#include <span>
#include <string>
#include <vector>

#include "block/chunk_cursor.h"
#include "storage/folding.h"

namespace millrace::block {

// Samples of one chunk that no edge divides.
struct ChunkPiece {
  TimeRange times;
  uint32_t first;  // Positions in the chunk.
  uint32_t last;
};

// Where the edges cut the timelines of the last series. It is for one block.
struct KnownCuts {
  struct Cut {
    std::string shared_times;
    TimeRange part = TimeRange::Empty();
    size_t chunk_size = 0;
    std::vector<ChunkPiece> pieces;
  };

  storage::Folding folding;
  std::vector<Cut> cuts;  // In the order in which a series meets them.
};

class EdgeReader {
 public:
  // The arguments must outlive the reader.
  EdgeReader(const BlockReader& block, KnownCuts& known)
      : block_(block), known_(known), chunks_(block), decoder_(block, /*keep_timelines=*/false) {}

  void Start(const SeriesPage& page, size_t series, CacheAs cache_as);

  // The pieces that the next chunk has in `part`, less those that are in no window. Advances the
  // start of `part` past that chunk. All samples in `part` must be floats.
  absl::StatusOr<std::span<const ChunkPiece>> Cut(const storage::Folding& folding, TimeRange& part);
  // At least the first `count` values of that chunk.
  absl::StatusOr<const FloatBits*> Values(size_t count);

  size_t memory_bytes() const;

 private:
  KnownCuts::Cut& NextCut(const storage::Folding& folding);

  const BlockReader& block_;
  KnownCuts& known_;
  size_t cuts_met_ = 0;
  ChunkCursor chunks_;
  ChunkDecoder decoder_;
  ChunkView chunk_;
  size_t chunk_size_ = 0;
  std::span<const Timestamp> times_;  // Of the chunk. Empty until they are needed.
  std::string_view after_times_;
  std::span<const FloatBits> values_;
};

}  // namespace millrace::block
