#include <algorithm>

#include "base/status.h"
#include "codec/bit_reader.h"
#include "codec/column/best_instructions.h"
#include "codec/column/class_code.h"
#include "codec/column/column.h"
#include "codec/column/column_parts.h"
#include "codec/column/decoding_kernels.h"
#include "codec/column/fill.h"
#include "codec/column/shape_code.h"
#include "codec/column/smoothing.h"
#include "codec/column/width_code.h"

namespace millrace::codec {
namespace {

constexpr int kMaxIntegerNesting = 6;

// `out` takes the first values of a column that has `size`.
void ReadIntegers(ByteReader& in, int nesting, size_t size, std::span<int64_t> out);

std::span<const int64_t> ReadPositionList(ByteReader& in, int nesting, size_t limit,
                                          ColumnArray<int64_t>& out) {
  const uint64_t count = in.Varint();
  if (count > std::min(limit, out.size())) in.Fail();
  if (!in.ok()) return {};
  const std::span<int64_t> positions(out.data(), count);
  ReadIntegers(in, nesting, count, positions);
  if (!in.ok()) return {};
  uint64_t next = 0;
  for (int64_t& position : positions) {
    if (static_cast<uint64_t>(position) >= limit - next) {
      in.Fail();
      return {};
    }
    position += static_cast<int64_t>(next);
    next = position + 1;
  }
  return positions;
}

// Flattened, so that the reader stays in registers.
[[gnu::flatten]] void ReadPacked(ByteReader& in, int64_t base, uint64_t factor,
                                 std::span<int64_t> out) {
  const unsigned width = in.Fixed<uint8_t>();
  if (width > 64) return in.Fail();
  MsbBitReader::Word spare;
  MsbBitReader bits(in.rest(), spare);
  const size_t done = UnpackNarrowValues(bits, width, factor == 1 ? base : 0, out);
  if (factor != 1) {
    for (int64_t& value : out.first(done)) value = static_cast<int64_t>(base + factor * value);
  }
  MsbBitReader rest = bits;  // Its address is not taken.
  for (int64_t& value : out.subspan(done)) {
    value = static_cast<int64_t>(base + factor * rest.GetWide(width));
  }
  in.Bytes(rest.bytes_read());
}

void ReadSparse(ByteReader& in, int nesting, size_t size, std::span<int64_t> out) {
  FillFast(out, in.Signed());
  ColumnArray<int64_t> storage;
  const std::span<const int64_t> positions = ReadPositionList(in, nesting, size, storage);
  const size_t wanted = std::ranges::lower_bound(positions, std::ssize(out)) - positions.begin();
  ColumnArray<int64_t> others;
  ReadIntegers(in, nesting, positions.size(), {others.data(), wanted});
  if (!in.ok()) return;
  for (size_t i = 0; i < wanted; ++i) out[positions[i]] = others[i];
}

void ReadDeltas(ByteReader& in, int nesting, size_t size, std::span<int64_t> out) {
  int64_t sum = out[0] = in.Signed();
  ReadIntegers(in, nesting, size - 1, out.subspan(1));
  if (!in.ok()) return;
#pragma GCC unroll 4
  for (int64_t& value : out.subspan(1)) value = sum = WrappingAdd(sum, value);
}

void ReadSmoothed(ByteReader& in, int nesting, size_t size, std::span<int64_t> out) {
  uint64_t sum = out[0] = in.Signed();
  const uint64_t factor = in.Varint();
  const unsigned carry = in.Fixed<uint8_t>();
  ReadIntegers(in, nesting, size - 1, out.subspan(1));
  if (!in.ok() || carry > kWholeCarry) return in.Fail();
  int64_t error = 0;
  for (int64_t& value : out.subspan(1)) {
    sum += factor * WrappingSub(value, CarriedPart(error, carry));
    error = std::exchange(value, static_cast<int64_t>(sum));
  }
}

// The slots are read whole, since the offsets lie behind them.
void ReadGrid(ByteReader& in, int nesting, size_t size, std::span<int64_t> out) {
  const uint64_t step = in.Varint();
  ColumnArray<int64_t> slots;
  ReadIntegers(in, nesting, size, {slots.data(), size});
  ReadIntegers(in, nesting, size, out);
  if (!in.ok()) return;
  for (size_t i = 0; i < out.size(); ++i) out[i] = static_cast<int64_t>(out[i] + step * slots[i]);
}

void ReadIntegers(ByteReader& in, int nesting, size_t size, std::span<int64_t> out) {
  if (out.empty()) return;
  if (nesting > kMaxIntegerNesting) return in.Fail();
  switch (const auto tag = in.Fixed<IntegerTag>()) {
    case IntegerTag::kZeros:
      return FillFast<int64_t>(out, 0);
    case IntegerTag::kConstant:
      return FillFast(out, in.Signed());
    case IntegerTag::kVarints:
      for (int64_t& value : out) value = in.Signed();
      return;
    case IntegerTag::kPacked:
    case IntegerTag::kWidthCoded:
    case IntegerTag::kShapeCoded:
    case IntegerTag::kClassCoded: {
      const int64_t origin = in.Signed();
      const uint64_t factor = in.Varint();
      if (tag == IntegerTag::kPacked) return ReadPacked(in, origin, factor, out);
      return WithBestInstructions([=, &in] {
        if (tag == IntegerTag::kWidthCoded) return ReadWidthCoded(in, origin, factor, out);
        if (tag == IntegerTag::kShapeCoded) return ReadShapeCoded(in, origin, factor, size, out);
        ReadClassCoded(in, origin, factor, out.size() == size, out);
      });
    }
    case IntegerTag::kSmoothed:
      return ReadSmoothed(in, nesting + 1, size, out);
    case IntegerTag::kSparse:
      return ReadSparse(in, nesting + 1, size, out);
    case IntegerTag::kDelta:
      return ReadDeltas(in, nesting + 1, size, out);
    case IntegerTag::kGrid:
      return ReadGrid(in, nesting + 1, size, out);
  }
  in.Fail();
}

}  // namespace

void ReadIntegerColumn(ByteReader& in, std::span<int64_t> out) {
  ReadFirstIntegers(in, out.size(), out);
}

[[gnu::noinline]] void ReadFirstIntegers(ByteReader& in, size_t wanted, std::span<int64_t> out) {
  MR_CHECK(wanted <= out.size() && out.size() <= kMaxColumnValues);
  ReadIntegers(in, 0, out.size(), out.first(wanted));
}

std::span<const int64_t> ReadPositions(ByteReader& in, size_t limit, ColumnArray<int64_t>& out) {
  return ReadPositionList(in, 0, limit, out);
}

}  // namespace millrace::codec
