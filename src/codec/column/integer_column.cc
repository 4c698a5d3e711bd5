#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

#include "base/status.h"
#include "codec/bit_reader.h"
#include "codec/bit_writer.h"
#include "codec/column/best_instructions.h"
#include "codec/column/class_code.h"
#include "codec/column/column.h"
#include "codec/column/column_parts.h"
#include "codec/column/shape_code.h"
#include "codec/column/smoothing.h"
#include "codec/column/width_code.h"

// An integer column is encoded in up to three stages:
//
//   1. Take differences zero, one or two times, whichever a sample suggests is smallest.
//      Those of noisy readings are smoothed.
//   2. If three quarters of the values are equal, store only the others, with their positions.
//   3. Remove a common offset and factor, then use bit packing, varints, or a code by width, by
//      class or by shape.
//
// For example, timestamps 15 s apart with one late scrape become the differences 15000, 15000, ...,
// 15003, 14997, 15000, ... These are stored as 15000 with two exceptions.

namespace millrace::codec {
namespace {

// For shorter columns, a list of positions costs more than it saves.
constexpr size_t kMinModelledValues = 12;
// A table of codes seldom pays for fewer values than the first, and mostly does past the second.
constexpr size_t kMinClassCodedValues = 24;
constexpr size_t kMaxWidthCodedValues = 512;
constexpr size_t kMinShapeCodedValues = 64;

using Integers = std::span<const int64_t>;

size_t SignedSize(int64_t value) { return VarintSize(ZigZag(value)); }

// The median of a few values, counted without branches.
int64_t SmallMedian(Integers values) {
  int64_t median = INT64_MIN;
  for (const int64_t candidate : values) {
    size_t below = 0;
    for (const int64_t other : values) below += other < candidate;
    median = std::max(median, below <= values.size() / 2 ? candidate : INT64_MIN);
  }
  return median;
}

bool PutIfConstant(Integers values, ByteBuffer& out) {
  const int64_t first = values[0];
  if (!std::equal(values.begin() + 1, values.end(), values.begin())) return false;
  PutFixed(out, first == 0 ? IntegerTag::kZeros : IntegerTag::kConstant);
  if (first != 0) PutSigned(out, first);
  return true;
}

// Divides out the greatest common divisor, and returns it. Not all of `values` are zero.
uint64_t RemoveFactor(std::span<int64_t> values) {
  uint64_t factor = 0;
  for (const int64_t value : values) {
    const uint64_t size = AbsoluteValue(value);
    const bool is_power_of_two = (factor & (factor - 1)) == 0;
    if ((is_power_of_two ? size & (factor - 1) : size % factor) == 0) continue;
    factor = std::gcd(factor, size);
    if (factor == 1) return 1;
  }
  // An exact division by an odd number is a multiplication by its inverse modulo 2^64.
  const int shift = std::countr_zero(factor);
  const uint64_t odd = factor >> shift;
  uint64_t inverse = odd;
  for (int correct_bits = 3; correct_bits < 64; correct_bits *= 2) inverse *= 2 - odd * inverse;
  for (int64_t& value : values) value = static_cast<int64_t>((value >> shift) * inverse);
  return factor;
}

void PutPacked(Integers values, int64_t lowest, unsigned width, ByteBuffer& out) {
  PutFixed<uint8_t>(out, width);
  MsbBitWriter bits(out.Room(BytesForBits(values.size() * width) + MsbBitWriter::kSlackBytes));
  for (const int64_t value : values) bits.PutWide(WrappingSub(value, lowest), width);
  out.SetEnd(bits.end());
}

// Whether a sample shows wide values that fill their range, so that a code would save little.
bool FillsWidth(Integers offsets, unsigned width) {
  constexpr size_t kSampled = 16;
  if (width < 24 || offsets.size() < 4 * kSampled) return false;
  size_t bits = 0;
  for (size_t i = 0; i < kSampled; ++i)
    bits += std::bit_width(AbsoluteValue(offsets[offsets.size() * i / kSampled])) + 2;
  return bits >= kSampled * (width - width / 16);
}

// The smallest of the encodings that hold no other column. `values` are not all equal.
void PutFlat(Integers values, int64_t centre, ByteBuffer& out) {
  ColumnArray<int64_t> storage;
  const std::span<int64_t> offsets(storage.data(), values.size());
  for (size_t i = 0; i < values.size(); ++i) offsets[i] = WrappingSub(values[i], centre);
  const uint64_t factor = RemoveFactor(offsets);
  int64_t lowest = 0;
  int64_t highest = 0;
  for (const int64_t offset : offsets) {
    lowest = std::min(lowest, offset);
    highest = std::max(highest, offset);
  }
  const unsigned width = std::bit_width(static_cast<uint64_t>(WrappingSub(highest, lowest)));
  const auto base = static_cast<int64_t>(centre + lowest * factor);
  const size_t packed_bytes = 1 + BytesForBits(values.size() * width);
  const auto put_scale = [&](IntegerTag tag, int64_t origin) {
    PutFixed(out, tag);
    PutSigned(out, origin);
    PutVarint(out, factor);
  };

  std::optional<WidthEncoder> by_width;
  const bool tries_codes = !FillsWidth(offsets, width);
  if (tries_codes && values.size() <= kMaxWidthCodedValues)
    by_width.emplace(offsets, lowest, highest);
  const size_t least_bytes = std::min(packed_bytes, by_width ? by_width->bytes() : SIZE_MAX);
  if (tries_codes && values.size() >= kMinClassCodedValues) {
    const ClassEncoder by_class(offsets);
    if (values.size() >= kMinShapeCodedValues) {
      const ShapeEncoder by_shape(offsets, lowest, highest,
                                  std::min(least_bytes, by_class.bytes()));
      if (by_shape.is_smaller()) {
        put_scale(IntegerTag::kShapeCoded,
                  static_cast<int64_t>(centre + by_shape.origin() * factor));
        return by_shape.Put(out);
      }
    }
    if (by_class.bytes() < least_bytes) {
      put_scale(IntegerTag::kClassCoded, centre);
      return by_class.Put(out);
    }
  } else if (values.size() < kMinModelledValues) {
    size_t varint_bytes = 0;
    for (const int64_t value : values) varint_bytes += SignedSize(value);
    if (varint_bytes <= SignedSize(base) + VarintSize(factor) + least_bytes) {
      PutFixed(out, IntegerTag::kVarints);
      for (const int64_t value : values) PutSigned(out, value);
      return;
    }
  }
  if (least_bytes < packed_bytes) {
    put_scale(IntegerTag::kWidthCoded, static_cast<int64_t>(centre + by_width->origin() * factor));
    return by_width->Put(out);
  }
  put_scale(IntegerTag::kPacked, base);
  PutPacked(offsets, lowest, width, out);
}

// Writes values that have no trend. `splits` is how many more levels of sparse encoding are
// allowed.
void PutUnordered(Integers values, int splits, ByteBuffer& out);

void PutPositionList(Integers positions, int splits, ByteBuffer& out) {
  PutVarint(out, positions.size());
  ColumnArray<int64_t> gaps;
  int64_t next = 0;
  for (size_t i = 0; i < positions.size(); ++i) {
    gaps[i] = positions[i] - next;
    next = positions[i] + 1;
  }
  PutUnordered({gaps.data(), positions.size()}, splits, out);
}

void PutSparse(Integers values, int64_t common, int splits, ByteBuffer& out) {
  ColumnArray<int64_t> positions;
  ColumnArray<int64_t> others;
  size_t count = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    positions[count] = static_cast<int64_t>(i);
    others[count] = values[i];
    count += values[i] != common;
  }
  PutFixed(out, IntegerTag::kSparse);
  PutSigned(out, common);
  PutPositionList({positions.data(), count}, splits, out);
  PutUnordered({others.data(), count}, splits, out);
}

[[gnu::noinline]] void PutUnordered(Integers values, int splits, ByteBuffer& out) {
  if (values.empty() || PutIfConstant(values, out)) return;
  WithBestInstructions([=, &out] {
    const int64_t centre = EstimateCentre(values);
    // A Huffman code spends a whole bit on a value, however common it is.
    if (splits > 0 && values.size() >= kMinModelledValues) {
      size_t common = 0;
      for (const int64_t value : values) common += value == centre;
      if (common * 4 >= values.size() * 3) return PutSparse(values, centre, splits - 1, out);
    }
    PutFlat(values, centre, out);
  });
}

// Roughly the bits that a sample of a column takes: those that tell each value's width, and those
// below its highest.
size_t EstimateBits(Integers sample) {
  const int64_t centre = EstimateCentre(sample);
  std::array<uint32_t, 65> widths = {};
  uint64_t all_bits = 0;
  for (const int64_t value : sample) {
    const uint64_t distance = AbsoluteValue(WrappingSub(value, centre));
    all_bits |= distance;
    ++widths[std::bit_width(distance)];
  }
  if (all_bits == 0) return 0;
  // A float's bits rise as its logarithm does.
  const auto log = [](size_t count) -> size_t {
    return std::bit_cast<uint32_t>(static_cast<float>(count));
  };
  constexpr int kLogBits = 23;
  const unsigned shift = std::countr_zero(all_bits);
  size_t bits = widths[0] * (log(sample.size()) - log(widths[0]));
  for (unsigned width = shift + 1; width <= std::bit_width(all_bits); ++width)
    bits += widths[width] *
            ((size_t{width - shift} << kLogBits) + log(sample.size()) - log(widths[width]));
  return (bits >> kLogBits) + 1;
}

// How many times to take differences: 0, 1 or 2.
int ChooseDeltaOrder(Integers values) {
  if (values.size() < kMinModelledValues) return 1;
  constexpr size_t kSampled = 48;
  // The order makes little difference to noise.
  const bool is_noise = std::ranges::all_of(std::array{1, 4, 7, 10}, [&](size_t i) {
    return AbsoluteValue(WrappingSub(values[i + 1], values[i])) >> 44 != 0;
  });
  const size_t count = std::min<size_t>(is_noise ? 16 : kSampled, values.size() - 2);
  const size_t stride = ((values.size() - 2) << 16) / count;
  std::array<std::array<int64_t, kSampled>, 3> samples;
  for (size_t i = 0; i < count; ++i) {
    const int64_t* at = &values[i * stride >> 16];
    samples[0][i] = at[2];
    samples[1][i] = WrappingSub(at[2], at[1]);
    samples[2][i] = WrappingSub(samples[1][i], WrappingSub(at[1], at[0]));
  }
  const auto bits = [&](int order) { return EstimateBits({samples[order].data(), count}); };
  // The sample can miss a rare level shift, which changes one difference but many raw values. So
  // the first order wins ties, once it has paid for its first value.
  constexpr size_t kFirstValueBits = 24;
  const size_t first_order = bits(1);
  if (first_order == 0) return 1;
  if (bits(0) < first_order + kFirstValueBits * count / values.size()) return 0;
  return bits(2) + count / 4 + 8 < first_order ? 2 : 1;
}

bool PutIfSmoothed(int64_t first, Integers steps, ByteBuffer& out) {
  const unsigned carry = ChooseCarry(steps);
  if (carry == 0) return false;
  ColumnArray<int64_t> storage;
  const std::span<int64_t> errors(storage.data(), steps.size());
  std::ranges::copy(steps, errors.begin());
  const uint64_t factor = RemoveFactor(errors);
  if (!SmoothSteps(errors, carry)) return false;
  PutFixed(out, IntegerTag::kSmoothed);
  PutSigned(out, first);
  PutVarint(out, factor);
  PutFixed<uint8_t>(out, carry);
  PutUnordered(errors, /*splits=*/0, out);
  return true;
}

void PutChangingIntegers(Integers values, ByteBuffer& out) {
  std::array<ColumnArray<int64_t>, 2> storage;
  for (int order = ChooseDeltaOrder(values); order > 0; --order) {
    const std::span<int64_t> steps(storage[order - 1].data(), values.size() - 1);
    for (size_t i = 0; i < steps.size(); ++i) steps[i] = WrappingSub(values[i + 1], values[i]);
    if (order == 1 && PutIfSmoothed(values[0], steps, out)) return;
    PutFixed(out, IntegerTag::kDelta);
    PutSigned(out, values[0]);
    values = steps;
  }
  PutUnordered(values, /*splits=*/2, out);
}

}  // namespace

int64_t EstimateCentre(std::span<const int64_t> values) {
  std::array<int64_t, 11> sample;
  if (values.size() <= sample.size()) return SmallMedian(values);
  for (size_t i = 0; i < sample.size(); ++i) {
    sample[i] = values[(2 * i + 1) * values.size() / (2 * sample.size())];
  }
  return SmallMedian(sample);
}

[[gnu::noinline]] void PutIntegerColumn(std::span<const int64_t> values, ByteBuffer& out) {
  MR_CHECK(values.size() <= kMaxColumnValues);
  if (values.empty() || PutIfConstant(values, out)) return;
  WithBestInstructions([=, &out] { PutChangingIntegers(values, out); });
}

void PutUnorderedColumn(std::span<const int64_t> values, ByteBuffer& out) {
  PutUnordered(values, /*splits=*/2, out);
}

[[gnu::noinline]] void PutPositions(std::span<const int64_t> positions, ByteBuffer& out) {
  MR_CHECK(positions.size() <= kMaxColumnValues);
  PutPositionList(positions, /*splits=*/1, out);
}

}  // namespace millrace::codec
