#pragma once

#include <string_view>

#include "base/buffer.h"

namespace millrace::remote {

// A part of a snappy block, written by a caller that knows which bytes repeat. Its copies refer
// only to its own bytes, so pieces can be built in parallel and concatenated after the block's
// length.
struct SnappyPiece {
  // The low bits of an element's first byte.
  static constexpr uint32_t kLiteral = 0;
  static constexpr uint32_t kShortCopy = 1;  // 4 to 11 bytes, from an offset of 11 bits.
  static constexpr uint32_t kCopy = 2;       // 1 to 64 bytes, from an offset of 16 bits.
  static constexpr uint32_t kFarCopy = 3;    // 1 to 64 bytes, from an offset of 32 bits.

  void PutLiteral(std::string_view bytes);
  // Repeats `size` bytes, from `offset` bytes back.
  void PutCopy(size_t offset, size_t size);
  // For bytes of no known pattern: lets snappy search them.
  void PutCompressed(std::string_view bytes);

  ByteBuffer elements;
  size_t raw_size = 0;  // What the elements decode to.
};

}  // namespace millrace::remote
