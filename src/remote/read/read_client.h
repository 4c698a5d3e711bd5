#pragma once

// The client's side of remote read.

#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>

#include "base/byte_stream.h"
#include "storage/read.h"

namespace millrace::remote {

// The snappy body of a request for one query, which prefers streamed chunks and also takes samples.
std::string EncodeReadRequest(const Selector& selector, TimeRange range);

struct SamplesReplyVisitor {
  // Gets the batches of one series in a row, by increasing time. `entry` counts the series from
  // one.
  absl::FunctionRef<absl::Status(uint64_t entry, LabelsView, const storage::SampleBatchView&)>
      samples;
  // Gets the number of a series' samples that are not valid, and the first one's cause.
  absl::FunctionRef<void(size_t count, std::string_view cause)> invalid;
};

// Reads a reply of samples, which must be held whole. Returns OutOfRange, before it has read much,
// for one that expands to over `limit_bytes`, and InvalidArgument for a broken one.
absl::Status ReadSamplesReply(ByteSource& in, size_t limit_bytes, SamplesReplyVisitor visit);

}  // namespace millrace::remote
