#include "remote/write/decompressor.h"

#include <zstd.h>

#include "base/bytes.h"
#include "base/text.h"
#include "remote/write/snappy_block.h"

namespace millrace::remote {
namespace {

absl::Status BrokenZstd(size_t code) {
  return absl::InvalidArgumentError(Cat("broken zstd: ", ZSTD_getErrorName(code)));
}

}  // namespace

void Decompressor::FreeZstd::operator()(ZSTD_DCtx* context) const { ZSTD_freeDCtx(context); }

absl::Status Decompressor::CheckSize(uint64_t bytes) const {
  if (bytes <= limit_) return reserve_ ? reserve_(bytes) : absl::OkStatus();
  return absl::OutOfRangeError(
      Cat("the decoded request is over the limit of ", limit_, " bytes (", limit_flag_, ")"));
}

absl::StatusOr<std::string_view> Decompressor::Snappy(std::string_view body) {
  if (body.empty()) return body;
  ByteReader in(body);
  const uint64_t size = in.Varint();
  if (!in.ok() || size > UINT32_MAX) {
    return absl::InvalidArgumentError("broken snappy: the block does not start with its length");
  }
  MR_TRY(CheckSize(size));
  expanded_.clear();
  expanded_.resize(size);
  if (!ExpandSnappyElements(in.rest(), expanded_)) {
    return absl::InvalidArgumentError("broken snappy: the body is not a valid block");
  }
  return expanded_.view();
}

absl::StatusOr<std::string_view> Decompressor::Zstd(std::string_view body) {
  if (body.empty()) return body;
  if (!zstd_) zstd_.reset(ZSTD_createDCtx());
  if (!zstd_) throw std::bad_alloc();
  const uint64_t size = ZSTD_getFrameContentSize(body.data(), body.size());
  if (size == ZSTD_CONTENTSIZE_ERROR) {
    return absl::InvalidArgumentError("broken zstd: the body does not start with a frame");
  }
  if (size == ZSTD_CONTENTSIZE_UNKNOWN) return ZstdOfUnknownSize(body);
  MR_TRY(CheckSize(size));
  if (ZSTD_findFrameCompressedSize(body.data(), body.size()) != body.size())
    return ZstdOfUnknownSize(body);
  expanded_.clear();
  expanded_.resize(size);
  const size_t result =
      ZSTD_decompressDCtx(zstd_.get(), expanded_.data(), size, body.data(), body.size());
  if (ZSTD_isError(result) != 0) return BrokenZstd(result);
  return expanded_.view();
}

absl::StatusOr<std::string_view> Decompressor::ZstdOfUnknownSize(std::string_view body) {
  ZSTD_DCtx_reset(zstd_.get(), ZSTD_reset_session_only);
  expanded_.clear();
  ZSTD_inBuffer in = {body.data(), body.size(), 0};
  while (true) {
    const size_t step = std::min(ZSTD_DStreamOutSize(), limit_ + 1 - expanded_.size());
    ZSTD_outBuffer out = {expanded_.Room(step), step, 0};
    const size_t still_to_do = ZSTD_decompressStream(zstd_.get(), &out, &in);
    if (ZSTD_isError(still_to_do) != 0) return BrokenZstd(still_to_do);
    expanded_.Extend(out.pos);
    MR_TRY(CheckSize(expanded_.size()));
    if (in.pos < in.size) continue;
    if (still_to_do == 0) return expanded_.view();
    if (out.pos < step)
      return absl::InvalidArgumentError("broken zstd: the last frame is cut short");
  }
}

size_t Decompressor::capacity_bytes() const {
  return expanded_.capacity() + ZSTD_sizeof_DCtx(zstd_.get());
}

}  // namespace millrace::remote
