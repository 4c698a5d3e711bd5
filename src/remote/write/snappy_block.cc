#include "remote/write/snappy_block.h"

#include <array>

#include "base/bytes.h"

// Decompressing is the largest cost of a write, and Debian's libsnappy calls memmove for each
// element. A write request is short literals and copies in no predictable order, so the fast loop
// treats both alike, without a branch: it picks a source, and moves a fixed 64 bytes. In a request
// that hardly compresses, such as a backfill's, nearly all elements are tiny, and it moves 16.

namespace millrace::remote {
namespace {

constexpr size_t kLongestCopy = 64;
constexpr uint8_t kLongestShortLiteral = 60;
enum ElementKind : uint8_t { kLiteral, kCopyWith1, kCopyWith2, kCopyWith4 };

// An element's distance is (the two bytes after its tag & mask) + base. The fast loop needs it to
// be at least the length. A literal gets its own length, and what must go the slow way gets zero.
struct ElementShape {
  uint16_t distance_mask;
  uint16_t distance_base;
  uint32_t length;
};

constexpr std::array<ElementShape, 256> kElementShapes = [] {
  std::array<ElementShape, 256> shapes = {};
  for (uint32_t tag = 0; tag < shapes.size(); ++tag) {
    const uint32_t length = (tag >> 2) + 1;
    shapes[tag] = {0, 0, length};
    if ((tag & 3) == kLiteral && length <= kLongestShortLiteral) shapes[tag].distance_base = length;
    if ((tag & 3) == kCopyWith1)
      shapes[tag] = {0xff, static_cast<uint16_t>(tag >> 5 << 8), (tag >> 2 & 7) + 4};
    if ((tag & 3) == kCopyWith2) shapes[tag].distance_mask = 0xffff;
  }
  return shapes;
}();

// Compilers turn the conditional operator into a branch here, which would mispredict.
template <typename T>
T Blend(uint64_t mask, T if_set, T if_clear) {
  const auto a = std::bit_cast<uint64_t>(if_set);
  const auto b = std::bit_cast<uint64_t>(if_clear);
  return std::bit_cast<T>(b ^ ((a ^ b) & mask));
}

struct SnappyCursor {
  const char* in;
  const char* const in_end;
  char* out;
  char* const out_begin;
  char* const out_end;
};

// Stops near the end of either buffer, and at an element that is rare or broken.
template <bool kMostAreTiny>
void ExpandCommonElements(SnappyCursor& cursor) {
  if (static_cast<size_t>(cursor.in_end - cursor.in) <= 2 * kLongestCopy ||
      static_cast<size_t>(cursor.out_end - cursor.out) <= kLongestCopy) {
    return;
  }
  const char* in = cursor.in;
  char* out = cursor.out;
  const char* const out_begin = cursor.out_begin;
  const char* const in_limit = cursor.in_end - 2 * kLongestCopy;
  const char* const out_limit = cursor.out_end - kLongestCopy;
  size_t tag = static_cast<uint8_t>(*in);
  while (in < in_limit && out < out_limit) {
    const ElementShape& shape = kElementShapes[tag];
    const size_t length = shape.length;
    const size_t distance = (Load<uint16_t>(in + 1) & shape.distance_mask) + shape.distance_base;
    if (distance < length || distance > static_cast<size_t>(out - out_begin)) [[unlikely]]
      break;
    const size_t kind = tag & 3;
    const uint64_t is_literal = (kind - 1) >> 63 != 0 ? UINT64_MAX : 0;
    __extension__ using Lane = char __attribute__((vector_size(16)));
    const char* const from = Blend<const char*>(is_literal, in + 1, out - distance);
    const auto a = Load<Lane>(from);
    if (kMostAreTiny && __builtin_expect(length <= sizeof(Lane), 1)) {
      Store(out, a);
    } else {
      const auto b = Load<Lane>(from + 16);
      const auto c = Load<Lane>(from + 32);
      const auto d = Load<Lane>(from + 48);
      Store(Store(Store(Store(out, a), b), c), d);
    }
    out += length;
    // Both possible next tags are loaded before the choice, which shortens the chain between tags.
    const size_t literal_bytes = tag >> 2;
    tag = Blend<size_t>(is_literal, static_cast<uint8_t>(in[literal_bytes + 2]),
                        static_cast<uint8_t>(in[kind + 1]));
    in += Blend<size_t>(is_literal, literal_bytes + 2, kind + 1);
  }
  cursor.in = in;
  cursor.out = out;
}

size_t ReadLittleEndian(ByteReader& in, size_t size) {
  uint32_t number = 0;
  in.Bytes(size).copy(reinterpret_cast<char*>(&number), size);
  return number;
}

bool ExpandAnyElement(SnappyCursor& cursor) {
  ByteReader in({cursor.in, cursor.in_end});
  const auto tag = in.Fixed<uint8_t>();
  const auto room = static_cast<size_t>(cursor.out_end - cursor.out);
  size_t length = kElementShapes[tag].length;
  if ((tag & 3) == kLiteral) {
    if (length > kLongestShortLiteral)
      length = ReadLittleEndian(in, length - kLongestShortLiteral) + 1;
    if (length > room) return false;
    in.Bytes(length).copy(cursor.out, length);
  } else {
    const size_t distance =
        ReadLittleEndian(in, size_t{1} << ((tag & 3) - 1)) + kElementShapes[tag].distance_base;
    if (length > room || distance == 0 ||
        distance > static_cast<size_t>(cursor.out - cursor.out_begin))
      return false;
    const char* const from = cursor.out - distance;
    for (size_t i = 0; i < length; ++i) cursor.out[i] = from[i];  // May overlap.
  }
  cursor.in = in.rest().data();
  cursor.out += length;
  return in.ok();
}

}  // namespace

bool ExpandSnappyElements(std::string_view elements, std::span<char> out) {
  SnappyCursor cursor = {elements.begin(), elements.end(), out.data(), out.data(),
                         out.data() + out.size()};
  const auto expand_common =
      out.size() < 3 * elements.size() ? ExpandCommonElements<true> : ExpandCommonElements<false>;
  while (cursor.in != cursor.in_end) {
    expand_common(cursor);
    if (!ExpandAnyElement(cursor)) return false;
  }
  return cursor.out == cursor.out_end;
}

}  // namespace millrace::remote
