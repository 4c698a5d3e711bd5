#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "base/buffer.h"
#include "base/status.h"

struct ZSTD_DCtx_s;

namespace millrace::remote {

// Expands request bodies into one reused buffer. A result is valid until the next call. A broken
// body is InvalidArgument; one that would pass the limit is OutOfRange, before it is allocated for.
class Decompressor {
 public:
  // Called with a size before that much is allocated. An error cancels the decompression.
  using Reserve = std::function<absl::Status(uint64_t bytes)>;

  // `limit_flag` names the limit in errors, and must outlive this.
  Decompressor(size_t limit_bytes, std::string_view limit_flag, Reserve reserve = nullptr)
      : limit_(limit_bytes), limit_flag_(limit_flag), reserve_(std::move(reserve)) {}

  absl::StatusOr<std::string_view> Snappy(std::string_view body);
  absl::StatusOr<std::string_view> Zstd(std::string_view body);

  size_t capacity_bytes() const;

 private:
  struct FreeZstd {
    void operator()(ZSTD_DCtx_s* context) const;
  };

  absl::Status CheckSize(uint64_t bytes) const;
  absl::StatusOr<std::string_view> ZstdOfUnknownSize(std::string_view body);

  size_t limit_;
  std::string_view limit_flag_;
  Reserve reserve_;
  ByteBuffer expanded_;
  std::unique_ptr<ZSTD_DCtx_s, FreeZstd> zstd_;
};

}  // namespace millrace::remote
