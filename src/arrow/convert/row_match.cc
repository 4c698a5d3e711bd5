#include "arrow/convert/row_match.h"

#include <algorithm>
#include <bit>

#include "arrow/convert/value_table.h"

namespace millrace::arrow {
namespace {

size_t MatchingBytes(const char* a, const char* b, size_t limit) {
  constexpr size_t kStretch = 256;
  size_t at = 0;
  for (; at + 8 <= limit; at += 8) {
    if (at == kStretch / 4) {  // Long enough by now to be worth memcmp's vector loop.
      while (at + kStretch + 8 <= limit && std::memcmp(a + at, b + at, kStretch) == 0)
        at += kStretch;
    }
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

  constexpr size_t kBlock = 16;  // A fixed count, so that the compiler makes vector code.
  size_t same = 0;
  for (; same + kBlock <= limit && at(a, same + kBlock) <= end; same += kBlock) {
    Offset differences = 0;
    for (size_t i = 1; i <= kBlock; ++i)
      differences |= (at(b, same + i) - at(a, same + i)) ^ distance;
    if (differences != 0) break;
  }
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
