#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "wal/format.h"

namespace millrace::wal {

// An error ends the reading.
using DamageVisitor = absl::FunctionRef<absl::Status(const WalDamage&)>;

// The part of a segment to read.
struct SegmentRange {
  std::string path;
  WalPosition from;
  // The size that the file should have.
  uint64_t pages = 0;
  // Where the next segment's header says that this one ends. If absent, the reader finds the end
  // from the pages.
  std::optional<uint64_t> end_offset;
};

struct SegmentSummary {
  // Just past the last intact record, if there is one in the range.
  std::optional<WalPosition> end;
  // The pages before this one are known to have been synced.
  uint64_t synced_pages = kFirstRecordPage;
};

// Visits records and damage in order. Reads each page at most twice, and holds one record.
absl::StatusOr<SegmentSummary> ReadSegment(const io::ReadableFile& file, const SegmentRange& range,
                                           WalVisitor intact, DamageVisitor damaged);

}  // namespace millrace::wal
