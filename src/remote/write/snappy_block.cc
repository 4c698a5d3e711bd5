#include "remote/write/snappy_block.h"

#include <algorithm>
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
  uint32_t distance_mask;
  uint16_t distance_base;
  uint16_t length;
};

constexpr std::array<ElementShape, 256> kElementShapes = [] {
  std::array<ElementShape, 256> shapes = {};
  for (uint32_t tag = 0; tag < shapes.size(); ++tag) {
    const auto length = static_cast<uint16_t>((tag >> 2) + 1);
    shapes[tag] = {0, 0, length};
    if ((tag & 3) == kLiteral && length <= kLongestShortLiteral) shapes[tag].distance_base = length;
    if ((tag & 3) == kCopyWith1)
      shapes[tag] = {0xff, static_cast<uint16_t>(tag >> 5 << 8),
                     static_cast<uint16_t>((tag >> 2 & 7) + 4)};
    if ((tag & 3) == kCopyWith2) shapes[tag].distance_mask = 0xffff;
  }
  return shapes;
}();

// Replaces a literal's source and size in the input with a copy's, unless `kind` is kLiteral.
// Compilers turn the conditional operator into a branch here, which would mispredict.
[[gnu::always_inline]] inline void PickForKind(size_t kind, const char* copy_from,
                                               const char*& from, size_t& operand_bytes) {
#ifdef __x86_64__
  asm("test %[kind], %[kind]; cmovnz %[kind], %[bytes]; cmovnz %[copy], %[from]"
      : [bytes] "+&r"(operand_bytes), [from] "+&r"(from)
      : [kind] "r"(kind), [copy] "r"(copy_from)
      : "cc");
#else
  const uint64_t is_copy = 0 - ((0 - kind) >> 63);
  const auto literal = std::bit_cast<uintptr_t>(from);
  from = std::bit_cast<const char*>(literal ^
                                    ((literal ^ std::bit_cast<uintptr_t>(copy_from)) & is_copy));
  operand_bytes ^= (operand_bytes ^ kind) & is_copy;
#endif
}

struct SnappyCursor {
  const char* in;
  const char* const in_end;
  char* out;
  char* const out_begin;
  char* const out_end;
};

__extension__ using NarrowLane = char __attribute__((vector_size(16)));
__extension__ using WideLane = char __attribute__((vector_size(32)));

// Expands `count` elements, for which both buffers have room. Returns false at an element that is
// rare or broken. With kIsFarIn, every distance of two bytes lies inside the output.
template <typename Lane, bool kMostAreTiny, bool kIsFarIn>
[[gnu::always_inline]] inline bool ExpandSome(SnappyCursor& cursor, size_t count) {
  const char* in = cursor.in;
  char* out = cursor.out;
  const char* const out_begin = cursor.out_begin;
  for (; count > 0; --count) {
    const size_t tag = static_cast<uint8_t>(*in);
    const ElementShape& shape = kElementShapes[tag];
    const size_t length = shape.length;
    const size_t distance = (Load<uint32_t>(in + 1) & shape.distance_mask) + shape.distance_base;
    if (distance < length || (!kIsFarIn && distance > static_cast<size_t>(out - out_begin)))
        [[unlikely]] {
      break;
    }
    const char* from = ++in;
    size_t operand_bytes = (tag >> 2) + 1;
    PickForKind(tag & 3, out - distance, from, operand_bytes);
    in += operand_bytes;
    if (kMostAreTiny && __builtin_expect(length <= sizeof(NarrowLane), 1)) {
      std::memmove(out, from, sizeof(NarrowLane));
    } else {
      // What a later lane reads of an earlier one's bytes lies past the element's length.
#pragma GCC unroll 4
      for (size_t i = 0; i < kLongestCopy; i += sizeof(Lane)) {
        Lane lane;
        std::memcpy(&lane, from + i, sizeof(lane));
        std::memcpy(out + i, &lane, sizeof(lane));
      }
    }
    out += length;
  }
  cursor.in = in;
  cursor.out = out;
  return count == 0;
}

// Stops near the end of either buffer, and at an element that is rare or broken.
template <typename Lane, bool kMostAreTiny>
[[gnu::always_inline]] inline void ExpandInLanes(SnappyCursor& cursor) {
  constexpr size_t kMostAtOnce = 512;
  for (bool goes_on = true; goes_on;) {
    const size_t in_steps = (cursor.in_end - cursor.in) / (1 + kLongestCopy);
    const size_t out_steps = (cursor.out_end - cursor.out) / kLongestCopy;
    const size_t count = std::min({in_steps, out_steps, kMostAtOnce});
    if (count == 0) return;
    goes_on = cursor.out - cursor.out_begin > UINT16_MAX
                  ? ExpandSome<Lane, kMostAreTiny, true>(cursor, count)
                  : ExpandSome<Lane, kMostAreTiny, false>(cursor, count);
  }
}

template <bool kMostAreTiny>
void ExpandCommonElements(SnappyCursor& cursor) {
  ExpandInLanes<NarrowLane, kMostAreTiny>(cursor);
}

#ifdef __x86_64__
[[gnu::target("avx2")]] void ExpandCommonElementsWithAvx2(SnappyCursor& cursor) {
  ExpandInLanes<WideLane, false>(cursor);
}
#endif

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
  const bool most_are_tiny = out.size() < 3 * elements.size();
  auto expand_common = most_are_tiny ? ExpandCommonElements<true> : ExpandCommonElements<false>;
#ifdef __x86_64__
  if (!most_are_tiny && __builtin_cpu_supports("avx2"))
    expand_common = ExpandCommonElementsWithAvx2;
#endif
  while (cursor.in != cursor.in_end) {
    expand_common(cursor);
    if (!ExpandAnyElement(cursor)) return false;
  }
  return cursor.out == cursor.out_end;
}

}  // namespace millrace::remote
