#pragma once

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

// A request goes whole into one head, whose offsets have 32 bits and may be half used.
inline constexpr size_t kMaxDecodedWriteBytes = 256 << 20;

struct WriteLimits {
  size_t max_decoded_bytes = 64 << 20;  // --write.max-request-bytes; at most 256 MiB applies.
  // The largest request that the server has the memory for. A larger one is not its sender's fault.
  size_t affordable_bytes = SIZE_MAX;
  LabelLimits labels;  // For exemplars; the sink checks the series.
  MemoryBudget* memory =
      nullptr;  // Shared by all decoders, which it must outlive. Null has no limit.
  CounterMetric* memory_rejections = nullptr;  // Counts the requests that there was no memory for.

  // The size to hold a request to, and the counts that follow from it.
  size_t effective_bytes() const {
    return std::min({max_decoded_bytes, affordable_bytes, kMaxDecodedWriteBytes});
  }
  // Takes the result of a check against effective_bytes(). Turns OutOfRange into Unavailable if
  // memory is what sets that size, so that the sender keeps its data.
  absl::Status BlameMemory(const absl::Status& checked) const;
};

// Turns remote-write bodies into batches. It reuses its buffers, so keep one for each thread.
class WriteDecoder {
 public:
  explicit WriteDecoder(const WriteLimits& limits);
  ~WriteDecoder();

  // The batch is valid until the next call. A series or sample that breaks a write rule is a
  // refusal in it. Broken compression or protobuf is InvalidArgument, and a body over the limit
  // OutOfRange. Unavailable means that the server lacks the memory.
  absl::StatusOr<storage::WriteBatch*> Decode(std::string_view body, BodyEncoding encoding,
                                              WriteProtocol protocol);
  // The same for a request that is not compressed, which the batch then borrows.
  absl::StatusOr<storage::WriteBatch*> DecodeMessage(std::string_view request,
                                                     WriteProtocol protocol);

  // Ends the batch's life, and its claim on the budget. Frees buffers that an unusually large
  // request has grown.
  void Trim();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace::remote
