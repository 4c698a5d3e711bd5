#pragma once

#include <memory>
#include <string_view>

#include "base/buffer.h"
#include "base/byte_stream.h"
#include "base/memory_budget.h"

namespace millrace::formats {

// Lets a caller look at the first bytes of a stream without consuming them.
class PeekedSource final : public ByteSource {
 public:
  explicit PeekedSource(ByteSource& in) : in_(in) {}

  // The first `size` bytes, or all if there are fewer. Call it once, before any Read().
  absl::StatusOr<std::string_view> Peek(size_t size);
  absl::StatusOr<size_t> Read(std::span<char> out) override;

 private:
  ByteSource& in_;
  ByteBuffer start_;
  size_t given_ = 0;
};

// What `in` holds, decompressed if it starts as gzip or zstd does. Joined streams are read as one.
// Damage or an early end is InvalidArgument. `in` must outlive the result.
absl::StatusOr<std::unique_ptr<ByteSource>> Decompressed(ByteSource& in,
                                                         MemoryBudget* memory = nullptr);

}  // namespace millrace::formats
