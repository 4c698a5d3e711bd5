#include "arrow/convert/row_match.h"

#include <algorithm>
#include <bit>
#include <type_traits>

#include "arrow/convert/lanes.h"
#include "arrow/convert/value_table.h"

namespace millrace::arrow {
namespace {

size_t MatchingBytes(const char* a, const char* b, size_t limit) {
  constexpr size_t kStretch = 512;
  constexpr size_t kStep = 2 * sizeof(TwoWords);
  const auto differences_at = [=](size_t at) {
    return LoadTwoWords(a + at) ^ LoadTwoWords(b + at);
  };
  size_t at = 0;
  for (; at + kStep <= limit; at += kStep) {
    if (at == kStretch) {  // Long enough by now to be worth memcmp's wider loop.
      while (at + kStretch + kStep <= limit && std::memcmp(a + at, b + at, kStretch) == 0)
        at += kStretch;
    }
    if (BitsOfAny(differences_at(at) | differences_at(at + sizeof(TwoWords))) != 0) break;
  }
  for (; at + 8 <= limit; at += 8) {
    const uint64_t difference = Load<uint64_t>(a + at) ^ Load<uint64_t>(b + at);
    if (difference != 0) return at + std::countr_zero(difference) / 8;
  }
  while (at < limit && a[at] == b[at]) ++at;
  return at;
}

size_t MatchingBits(const char* bits, size_t a, size_t b, size_t limit) {
  const auto load = [bits](size_t from) { return Load<uint64_t>(bits + from / 8) >> from % 8; };
  constexpr size_t kStep = 56;  // What a load yields at any position in a byte.
  size_t at = 0;
  for (; at + 64 <= limit; at += kStep) {
    const size_t same = std::countr_zero(load(a + at) ^ load(b + at));
    if (same < kStep) return at + same;
  }
  while (at < limit && BitAt(bits, a + at) == BitAt(bits, b + at)) ++at;
  return at;
}

// Rows are equal as long as their concatenated text is equal and their offsets differ by a
// constant.
template <typename Offset>
size_t MatchingUtf8(const ArrayView& array, size_t earlier, size_t row, size_t limit) {
  const char* const a = array.Address(earlier, sizeof(Offset));
  const char* const b = array.Address(row, sizeof(Offset));
  const auto at = [](const char* offsets, size_t i) {
    return Load<Offset>(offsets + i * sizeof(Offset));
  };
  const Offset distance = at(b, 0) - at(a, 0);
  const Offset bytes = std::min(at(a, limit) - at(a, 0), at(b, limit) - at(b, 0));
  const Offset end = at(a, 0) + MatchingBytes(array.text + at(a, 0), array.text + at(b, 0), bytes);

  using Offsets = std::conditional_t<sizeof(Offset) == 4, FourWords, TwoWords>;
  const Offsets distances = Offsets{} + static_cast<std::make_unsigned_t<Offset>>(distance);
  constexpr size_t kLanes = sizeof(Offsets) / sizeof(Offset);
  constexpr size_t kBlock = 4 * kLanes;
  const auto differences_at = [=](size_t i) {
    const size_t place = i * sizeof(Offset);
    return std::bit_cast<TwoWords>((Load<Offsets>(b + place) - Load<Offsets>(a + place)) ^
                                   distances);
  };
  size_t same = 0;
  for (; same + kBlock <= limit && at(a, same + kBlock) <= end; same += kBlock) {
    const size_t i = same + 1;
    if (BitsOfAny(differences_at(i) | differences_at(i + kLanes) | differences_at(i + 2 * kLanes) |
                  differences_at(i + 3 * kLanes)) != 0)
      break;
  }
  while (same + kLanes <= limit && at(a, same + kLanes) <= end &&
         BitsOfAny(differences_at(same + 1)) == 0)
    same += kLanes;
  while (same < limit && at(a, same + 1) <= end && at(b, same + 1) - at(a, same + 1) == distance) {
    ++same;
  }
  return same;
}

size_t MatchingFixed(const ArrayView& array, int width, size_t earlier, size_t row, size_t limit) {
  return MatchingBytes(array.Address(earlier, width), array.Address(row, width), limit * width) >>
         std::countr_zero(static_cast<unsigned>(width));
}

size_t MatchingViews(const ArrayView& array, size_t earlier, size_t row, size_t limit) {
  size_t same = MatchingFixed(array, sizeof(ArrowTextView), earlier, row, limit);
  // Equal long texts may lie in different places.
  for (; same < limit; ++same) {
    if (!array.IsValid(earlier + same) || !array.IsValid(row + same)) continue;
    if (!SameText(array.Utf8ViewAt(earlier + same), array.Utf8ViewAt(row + same))) break;
  }
  return same;
}

size_t MatchingValues(const ArrowType& type, const ArrayView& array, size_t earlier, size_t row,
                      size_t limit) {
  switch (type.kind) {
    case ArrowKind::kNull:
      return limit;
    case ArrowKind::kBool:
      return MatchingBits(array.values, array.offset + earlier, array.offset + row, limit);
    case ArrowKind::kUtf8:
      return type.width == 4 ? MatchingUtf8<int32_t>(array, earlier, row, limit)
                             : MatchingUtf8<int64_t>(array, earlier, row, limit);
    case ArrowKind::kUtf8View:
      return MatchingViews(array, earlier, row, limit);
    default:
      return MatchingFixed(array, type.width, earlier, row, limit);
  }
}

}  // namespace

size_t MatchingRows(const ArrowType& stored_type, const ArrayView& array, size_t earlier,
                    size_t row, size_t limit) {
  if (array.validity != nullptr) {
    limit = MatchingBits(array.validity, array.offset + earlier, array.offset + row, limit);
  }
  return MatchingValues(stored_type, array, earlier, row, limit);
}

}  // namespace millrace::arrow
