#pragma once

// Decodes remote-write requests into a WriteBatch:
//
//   body --Decompressor--> protobuf --WriteV1Decoder or WriteV2Decoder--> keys and rows
//
// Nearly every series of a request already exists, so its labels are not parsed. The batch holds a
// key for each series, which is a fingerprint of its encoded labels, and the appender calls
// ReadLabels() only for keys that it does not know. For example, up{job="api"} 1 at time 1000
// becomes one key and the row (series 0, 1000, 1).
//
// Each protocol has a fast path for the usual encoding (DecodePlainSeries), and a general path for
// any valid protobuf (DecodeAnySeries). Both give a series the same key.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "base/memory_budget.h"
#include "base/metrics.h"
#include "storage/write.h"

namespace millrace::remote {

enum class WriteProtocol { kVersion1, kVersion2 };
enum class BodyEncoding { kSnappy, kZstd };

// A request is applied to a single head, whose 32-bit offsets may already be half used.
inline constexpr size_t kMaxDecodedWriteBytes = 256 << 20;

struct WriteLimits {
  size_t max_decoded_bytes = 64 << 20;  // --write.max-request-bytes; at most 256 MiB applies.
  // The largest request that the server has memory for. A larger one gets an error that the client
  // can retry.
  size_t affordable_bytes = SIZE_MAX;
  LabelLimits labels;  // For exemplars; the appender checks the series.
  MemoryBudget* memory =
      nullptr;  // Shared by all decoders, which it must outlive. Null has no limit.
  CounterMetric* memory_rejections = nullptr;  // Counts the requests that there was no memory for.

  // The size limit that applies to a request. The limits on its numbers of rows and items derive
  // from it.
  size_t effective_bytes() const {
    return std::min({max_decoded_bytes, affordable_bytes, kMaxDecodedWriteBytes});
  }
  // Takes the result of a check against effective_bytes(). Turns OutOfRange into Unavailable if
  // memory is what sets that size, so that the client keeps its data.
  absl::Status BlameMemory(const absl::Status& checked) const;
};

// Turns remote-write bodies into batches. It reuses its buffers, so keep one for each thread.
class WriteDecoder {
 public:
  explicit WriteDecoder(const WriteLimits& limits);
  ~WriteDecoder();

  // The batch is valid until the next call. A series or sample that breaks a write rule is a
  // rejection in it. Broken compression or protobuf is InvalidArgument, and a body over the limit
  // OutOfRange. Unavailable means that the server lacks the memory.
  absl::StatusOr<storage::WriteBatch*> Decode(std::string_view body, BodyEncoding encoding,
                                              WriteProtocol protocol);
  // The same for a request that is not compressed, which the batch then borrows.
  absl::StatusOr<storage::WriteBatch*> DecodeMessage(std::string_view request,
                                                     WriteProtocol protocol);

  // Invalidates the batch, and releases its memory reservation. Frees any buffers that an unusually
  // large request has grown.
  void Trim();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace::remote
