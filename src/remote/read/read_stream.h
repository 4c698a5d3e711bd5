#pragma once

#include "remote/read/read_output.h"

namespace millrace::remote {

// Writes the frames of one query, in the list's order. Whatever their total, it holds one frame of
// any size and about a megabyte for each of a few runs of series that `helpers` encode ahead.
absl::Status StreamChunks(const storage::SeriesSet& list, size_t query_index,
                          const ReadLimits& limits, const storage::ReadContext& context,
                          Executor& helpers, ReplyOutput& output);

}  // namespace millrace::remote
