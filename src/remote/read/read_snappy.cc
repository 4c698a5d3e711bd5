#include "remote/read/read_snappy.h"

#include <snappy.h>

#include "base/bytes.h"

namespace millrace::remote {

void SnappyPiece::PutLiteral(std::string_view bytes) {
  constexpr size_t kLongestInTag = 60;
  constexpr uint32_t kLengthInFourBytes = 63;
  if (bytes.empty()) return;
  const auto length = static_cast<uint32_t>(bytes.size() - 1);
  char* at = elements.Room(5 + bytes.size());
  if (bytes.size() <= kLongestInTag) {
    at = Store<uint8_t>(at, kLiteral | length << 2);
  } else {
    at = Store(Store<uint8_t>(at, kLiteral | kLengthInFourBytes << 2), length);
  }
  elements.SetEnd(at + bytes.copy(at, bytes.size()));
  raw_size += bytes.size();
}

void SnappyPiece::PutCopy(size_t offset, size_t size) {
  constexpr size_t kMaxCopyBytes = 64;
  const bool far = offset > 0xffff;
  raw_size += size;
  char* at = elements.Room(5 * (size / kMaxCopyBytes + 1));
  while (size > 0) {
    const size_t part = std::min(size, kMaxCopyBytes);
    Store<uint32_t>(Store<uint8_t>(at, (far ? kFarCopy : kCopy) | (part - 1) << 2), offset);
    at += far ? 5 : 3;
    size -= part;
  }
  elements.SetEnd(at);
}

void SnappyPiece::PutCompressed(std::string_view bytes) {
  char* at = elements.Room(snappy::MaxCompressedLength(bytes.size()));
  size_t size = 0;
  snappy::RawCompress(bytes.data(), bytes.size(), at, &size);
  const size_t preamble = VarintSize(bytes.size());
  std::memmove(at, at + preamble, size - preamble);
  elements.SetEnd(at + size - preamble);
  raw_size += bytes.size();
}

}  // namespace millrace::remote
