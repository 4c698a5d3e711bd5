#include "thanos/snappy_frames.h"

#include <bit>

#include "base/bytes.h"
#include "base/crc32c.h"
#include "base/text.h"
#include "remote/write/snappy_block.h"

namespace millrace::thanos {
namespace {

constexpr std::string_view kSnappyStreamStart("\xff\x06\0\0sNaPpY", 10);
constexpr uint8_t kCompressedFrame = 0;
constexpr uint8_t kPlainFrame = 1;
constexpr uint8_t kFirstSkippableFrame = 0x80;
constexpr size_t kMaxBytesInAFrame = 64 << 10;

absl::Status BrokenFrames(std::string_view why) {
  return absl::InvalidArgumentError(Cat("broken snappy: a frame ", why));
}

absl::Status MessageTooLarge(size_t limit_bytes, std::string_view limit_flag) {
  return absl::OutOfRangeError(
      Cat("the decoded request is over the limit of ", limit_bytes, " bytes (", limit_flag, ")"));
}

uint32_t MaskedChecksum(std::string_view bytes) {
  return std::rotr(Crc32c(bytes), 15) + 0xa282ead8;
}

}  // namespace

absl::StatusOr<std::string_view> ExpandIfFramed(std::string_view message, size_t limit_bytes,
                                                std::string_view limit_flag, ByteBuffer& scratch) {
  if (!message.starts_with(kSnappyStreamStart)) {
    if (message.size() > limit_bytes) return MessageTooLarge(limit_bytes, limit_flag);
    return message;
  }
  scratch.clear();
  for (ByteReader in(message); !in.empty();) {
    const auto header = in.Fixed<uint32_t>();
    const auto type = static_cast<uint8_t>(header);
    ByteReader frame(in.Bytes(header >> 8));
    if (!in.ok()) return BrokenFrames("is cut short");
    if (type >= kFirstSkippableFrame) continue;
    if (type > kPlainFrame) return BrokenFrames(Cat("has the unknown type ", type));

    const auto checksum = frame.Fixed<uint32_t>();
    const uint64_t size = type == kCompressedFrame ? frame.Varint() : frame.remaining();
    if (!frame.ok() || size > kMaxBytesInAFrame) return BrokenFrames("has an invalid length");
    if (scratch.size() + size > limit_bytes) return MessageTooLarge(limit_bytes, limit_flag);
    if (type == kPlainFrame) {
      scratch.append(frame.rest());
    } else if (!remote::ExpandSnappyElements(frame.rest(), {scratch.Extend(size), size})) {
      return BrokenFrames("is not a valid block");
    }
    if (MaskedChecksum({scratch.end() - size, size}) != checksum)
      return BrokenFrames("fails its checksum");
  }
  return scratch.view();
}

}  // namespace millrace::thanos
