#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "wal/segment_reader.h"

namespace millrace::wal {

struct WalSummary {
  // The bytes of each segment in the directory, by number.
  std::map<uint64_t, uint64_t> segments;
  // Just past the last record, or where the reading began.
  WalPosition end;
  // What was read of the newest segment, the only one that may hold unsynced records.
  SegmentSummary newest;
};

// Visits the records and the damage after `from`, in the last segment that has records and in those
// after it. Changes nothing.
absl::StatusOr<WalSummary> ReadWalEnd(io::FileSystem& fs, std::string_view dir, WalPosition from,
                                      WalVisitor intact, DamageVisitor damaged,
                                      uint64_t known_segment);

// The same in all segments, in order, up to `to`, which is the end of a durable record.
absl::Status ReadWalUpTo(io::FileSystem& fs, std::string_view dir, WalPosition from, WalPosition to,
                         WalVisitor intact, DamageVisitor damaged);

}  // namespace millrace::wal
