#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/executor.h"
#include "storage/read.h"

namespace millrace::remote {

// With the value "true", asks for what a copy needs: deltas in place of their totals, and start
// timestamps in streamed chunks.
inline constexpr std::string_view kAsStoredHeader = "X-Millrace-As-Stored";

struct ReadLimits {
  size_t max_request_bytes = 32 << 20;  // Decoded.
  size_t max_query_bytes = 1 << 20;     // --query.max-bytes: the matchers of one query.
  // --storage.remote.read-sample-limit: for one query that is answered as samples. 0 has no limit.
  uint64_t max_samples = 50'000'000;
  // --storage.remote.read-max-bytes-in-frame: a series is split only where it would pass this.
  size_t max_frame_bytes = 50'000'000;
  // --storage.remote.read-start-timestamps: streamed chunks may use encodings 4 to 6.
  bool send_start_times = false;
};

enum class ReadForm { kSamples, kStreamedChunks };

struct ReadQuery {
  Selector selector;
  TimeRange range;
};

struct ReadRequest {
  std::vector<ReadQuery> queries;
  ReadForm form = ReadForm::kSamples;
};

// `body` is snappy. Returns InvalidArgument with the cause, or OutOfRange past a limit.
absl::StatusOr<ReadRequest> DecodeReadRequest(std::string_view body, const ReadLimits& limits);

// Takes the next bytes of a reply, and may block. An error ends the read with that error.
using ReplyWriter = absl::FunctionRef<absl::Status(std::string_view bytes)>;

// Writes the reply's body, in `request.form`. A reply of samples is complete before its first byte
// is written. A streamed one goes out as it is made, so an error may come after some bytes; the
// caller must then break the connection, since the format has no end marker. `write` is called on
// the calling thread only; `workers` share the work of a large read. `source` must derive its
// reset hints, as ResetHints::kDerived does: a chunk ends wherever a counter's hint is unknown.
absl::Status AnswerRead(const storage::Queryable& source, const ReadRequest& request,
                        const ReadLimits& limits, const storage::ReadContext& context,
                        Executor& workers, ReplyWriter write);

}  // namespace millrace::remote
