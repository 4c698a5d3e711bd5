#pragma once

// What a SeriesEncoder hands to a BlockAssembler. It exists only in memory. Each record is a
// SeriesRecord byte, and then what that names.

#include <cstdint>

#include "block/chunk_format.h"
#include "block/timeline_writer.h"
#include "codec/column/related_column.h"

namespace millrace::block {

enum class SeriesRecord : uint8_t {
  kLabels,   // A count and the encoder's numbers of labels, all uint32_t. They start a series.
  kChunk,    // A ChunkRecord, and the four parts whose sizes it gives.
  kSummary,  // A SummaryLevel, and a group as a string.
};

struct ChunkRecord {
  ChunkTimes times;
  ChunkTag tag;  // The form of its times is still open.
  bool is_last = false;
  uint32_t times_bytes = 0;  // 0 for a known timeline, and for exemplars, whose content has them.
  uint32_t start_times_bytes = 0;
  size_t content_bytes = 0;
  // The content once more, for the case that its relatives get into the same page.
  uint32_t related_bytes = 0;
  codec::Relatives relatives = {};
  uint64_t column = 0;  // The id by which others may refer to the content, or 0.
};

}  // namespace millrace::block
