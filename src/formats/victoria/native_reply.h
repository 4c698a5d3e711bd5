#pragma once

// The reply of VictoriaMetrics's /api/v1/export/native: 16 bytes of time range, and then a name and
// a block for each block that it stores, in no order. Both follow their size, a big-endian uint32.
// A name is the metric and each label's name and value, all ended by the byte 1.
//
// It costs the source a small part of what JSON does, but it is neither merged nor deduplicated.

#include "model/time.h"
#include "remote/read/read_client.h"

namespace millrace::formats {

// Each block that has a sample in the range takes 16 bytes of memory.
inline constexpr size_t kMaxNativeBlocks = 2 << 20;

// As ReadVictoriaExport(), with an entry for each block. After one of these errors, the JSON export
// of the range must be read, whose samples replace those that were visited:
//
// - Aborted: blocks of one series overlap in time, so they may disagree.
// - Unimplemented: the reply is broken, in an unknown form, or has over `max_blocks` blocks.
absl::StatusOr<uint64_t> ReadVictoriaNativeExport(ByteSource& in, TimeRange range,
                                                  remote::SamplesReplyVisitor visit,
                                                  size_t max_blocks = kMaxNativeBlocks);

}  // namespace millrace::formats
