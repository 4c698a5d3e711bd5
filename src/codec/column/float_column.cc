#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "base/status.h"
#include "codec/column/best_instructions.h"
#include "codec/column/column.h"
#include "codec/column/column_parts.h"
#include "codec/column/decoding_kernels.h"
#include "codec/column/fill.h"

// Most metric values are short decimals, so a float column is stored as integers where it can be.
// Runs of equal values are collapsed first, and values with no decimal form are stored separately:
//
//   1.5, 2.25, stale marker, 3.0   a patch at position 2, then 150, 225, 300 with 2 decimal places
//
// If dividing does not give a value's exact bits, a column of corrections holds the difference. If
// no number of decimal places helps, the raw bits are stored as an integer column.

namespace millrace::codec {
namespace {

constexpr int kMaxFloatNesting = 4;

constexpr FloatBits kNegativeZero = ToBits(-0.0);

using Floats = std::span<const FloatBits>;

// A value as digits / scale, plus the difference between the bits of that quotient and of the
// value.
struct Decimal {
  int64_t digits;
  int64_t correction;
};

bool HasDecimal(FloatBits bits, double scale) {
  return FitsDigits(FromBits(bits) * scale) && bits != kNegativeZero;
}

// The correction is taken against what the decoder computes, so the result is always exact.
Decimal ToDecimal(FloatBits bits, double scale) {
  const int64_t digits = RoundToDigits(FromBits(bits) * scale);
  // Most columns are of integers, which need no division.
  const FloatBits decoded = scale == 1 ? DecimalBits(digits, 1) : DecimalBits(digits, scale);
  return {digits, static_cast<int64_t>(bits - decoded)};
}

// Roughly the bits that some values take as decimals of one scale.
struct DecimalCost {
  DecimalCost(Floats sample, double scale) {
    for (const FloatBits value : sample) {
      if (!HasDecimal(value, scale)) {
        digit_bits += 64;
        continue;
      }
      const Decimal decimal = ToDecimal(value, scale);
      digit_bits += std::bit_width(static_cast<uint64_t>(std::abs(decimal.digits)));
      correction_bits += std::bit_width(ZigZag(decimal.correction));
    }
  }

  size_t total() const { return digit_bits + correction_bits; }

  size_t digit_bits = 0;
  size_t correction_bits = 0;
};

// Whether some number of places stores these values in fewer than `raw_bits` each.
bool MayBeDecimals(Floats few, size_t raw_bits) {
  for (const double scale : kPowersOfTen) {
    const DecimalCost cost(few, scale);
    if (cost.total() < raw_bits * few.size()) return true;
    if (cost.digit_bits >= raw_bits * few.size()) break;
  }
  return false;
}

std::optional<size_t> SampleExponent(Floats values) {
  std::array<FloatBits, 16> storage;
  size_t count = 0;
  FloatBits all_bits = uint64_t{1} << 52;
  const size_t stride = (values.size() - 1) / storage.size() + 1;
  for (size_t i = stride / 2; i < values.size(); i += stride) {
    if (!std::isfinite(FromBits(values[i])) || values[i] == kNegativeZero) continue;
    storage[count++] = values[i];
    all_bits |= values[i];
  }
  const Floats sample(storage.data(), count);

  // Raw bits are cheaper if they share trailing zeros, as values converted from 32-bit floats do.
  // Decimals must save a few bits, since their corrections cost time and a code of their own.
  const size_t raw_bits = std::max(24, 49 - std::countr_zero(all_bits));
  size_t best_bits = count * raw_bits;
  std::optional<size_t> best;
  for (size_t exponent = 0; exponent < kPowersOfTen.size(); ++exponent) {
    const DecimalCost cost(sample, kPowersOfTen[exponent]);
    if (exponent == 0 && cost.correction_bits == 0 && cost.digit_bits < 62 * count + 1) return 0;
    if (cost.total() < best_bits) {
      best = exponent;
      best_bits = cost.total();
    }
    if (cost.digit_bits >= best_bits || cost.correction_bits == 0) break;
    // Noise would go through every exponent, and a quarter of the sample shows it.
    if (exponent == 2 && !best && count >= 12 && !MayBeDecimals(sample.last(4), raw_bits)) break;
  }
  return best;
}

void PutConstantFloat(FloatBits value, ByteBuffer& out) {
  if (const double number = FromBits(value); number >= 0 && number < 0x1p49) {
    if (const auto whole = static_cast<int64_t>(number); DecimalBits(whole, 1) == value) {
      PutFixed(out, FloatTag::kSmallConstant);
      return PutVarint(out, whole);
    }
  }
  PutFixed(out, FloatTag::kConstant);
  PutFixed(out, value);
}

// Values with no decimal form, such as stale markers, are stored as patches, so they do not affect
// how the others are encoded.
void PutDecimals(Floats values, size_t exponent, ByteBuffer& out) {
  const double scale = kPowersOfTen[exponent];
  ColumnArray<int64_t> digits;
  ColumnArray<int64_t> corrections;
  ColumnArray<int64_t> patch_positions;
  size_t count = 0;
  size_t patches = 0;
  uint64_t any_correction = 0;
  if (RoundSmallValues(values, scale, digits.data())) {
    any_correction = CorrectSmallValues(values, scale, digits.data(), corrections.data());
    // -0 would have a huge correction.
    if (any_correction == 0 || std::ranges::count(values, kNegativeZero) == 0) {
      count = values.size();
    } else {
      any_correction = 0;
    }
  }
  for (size_t i = count; i < values.size(); ++i) {
    if (!HasDecimal(values[i], scale)) [[unlikely]] {
      patch_positions[patches++] = static_cast<int64_t>(i);
      continue;
    }
    const Decimal decimal = ToDecimal(values[i], scale);
    digits[count] = decimal.digits;
    corrections[count++] = decimal.correction;
    any_correction |= decimal.correction;
  }
  if (patches > 0) {
    PutFixed(out, FloatTag::kPatched);
    PutPositions({patch_positions.data(), patches}, out);
    ColumnArray<FloatBits> patch_values;
    for (size_t i = 0; i < patches; ++i) patch_values[i] = values[patch_positions[i]];
    PutIntegerColumn(AsSigned({patch_values.data(), patches}), out);
    if (count == 0) return;
  }
  PutFixed(out, any_correction == 0 ? FloatTag::kDecimal : FloatTag::kCorrectedDecimal);
  PutFixed<uint8_t>(out, exponent);
  PutIntegerColumn({digits.data(), count}, out);
  if (any_correction != 0) PutIntegerColumn({corrections.data(), count}, out);
}

[[gnu::noinline]] void PutChangingFloats(Floats values, ByteBuffer& out) {
  if (const auto exponent = ChooseExponent(values))
    return WithBestInstructions([=, &out] { PutDecimals(values, *exponent, out); });
  PutFixed(out, FloatTag::kBits);
  PutIntegerColumn(AsSigned(values), out);
}

// Lists the distinct values, and returns their number. A value's distance is 0 if it is new, and
// else how far from the end of that list it is so far.
size_t FindRecalled(Floats values, ColumnArray<int64_t>& distances,
                    ColumnArray<FloatBits>& distinct) {
  // A collision may make a value count as new again.
  const int bits = std::bit_width(4 * values.size());
  std::array<uint16_t, 8 * kMaxColumnValues> places;
  std::fill_n(places.begin(), size_t{1} << bits, 0);
  distinct[0] = values[0];
  size_t count = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    uint16_t& place = places[(values[i] ^ values[i] >> 32) * 0x9e3779b97f4a7c15 >> (64 - bits)];
    if (distinct[place] != values[i]) place = count;
    distances[i] = static_cast<int64_t>(count - place);
    distinct[count] = values[i];
    count += place == count;
  }
  return count;
}

// A quantile or a gauge that rests between changes often comes back to earlier values.
void PutValuesOfRuns(Floats values, ByteBuffer& out) {
  const size_t start = out.size();
  PutChangingFloats(values, out);
  const size_t plain_bytes = out.size() - start;
  // To name an earlier value takes most of a byte.
  if (values.size() < 16 || plain_bytes < values.size()) return;
  ColumnArray<int64_t> distances;
  ColumnArray<FloatBits> distinct;
  const size_t count = FindRecalled(values, distances, distinct);
  if ((values.size() - count) * 8 < values.size()) return;
  PutFixed(out, FloatTag::kRecalled);
  PutIntegerColumn({distances.data(), values.size()}, out);
  PutChangingFloats({distinct.data(), count}, out);
  const size_t bytes = out.size() - start - plain_bytes;
  if (bytes < plain_bytes) std::copy_n(&out[start + plain_bytes], bytes, &out[start]);
  out.resize(start + std::min(bytes, plain_bytes));
}

// Whether the smallest change is about as common as none. Repeats are then just steps of zero.
bool MovesInSmallSteps(Floats values, size_t repeats) {
  const auto change = [values](size_t i) {
    return static_cast<int64_t>(ToBits(std::abs(FromBits(values[i]) - FromBits(values[i - 1]))));
  };
  int64_t least = INT64_MAX;
  for (size_t i = 1; i < values.size(); ++i)
    least = std::min(least, change(i) == 0 ? INT64_MAX : change(i));
  const auto limit = static_cast<int64_t>(ToBits(FromBits(least) * 1.5));
  size_t small = 0;
  for (size_t i = 1; i < values.size(); ++i) small += change(i) <= limit;
  return small >= 2 * repeats;
}

void PutVaryingFloats(Floats values, ByteBuffer& out) {
  size_t repeats = 0;
  for (size_t i = 1; i < values.size(); ++i) repeats += values[i - 1] == values[i];
  if (repeats < 4 || repeats * 8 < values.size() ||
      (repeats * 2 < values.size() && MovesInSmallSteps(values, repeats))) {
    return PutChangingFloats(values, out);
  }
  ColumnArray<int64_t> run_ends;
  size_t changes = 0;
  for (size_t i = 0; i + 1 < values.size(); ++i) {
    run_ends[changes] = static_cast<int64_t>(i);
    changes += values[i] != values[i + 1];
  }
  ColumnArray<FloatBits> run_values;
  for (size_t i = 0; i < changes; ++i) run_values[i] = values[run_ends[i]];
  run_values[changes] = values.back();
  PutFixed(out, FloatTag::kRuns);
  PutPositions({run_ends.data(), changes}, out);
  PutValuesOfRuns({run_values.data(), changes + 1}, out);
}

void ReadFloats(ByteReader& in, int nesting, size_t wanted, std::span<FloatBits> out);

size_t CountBelow(std::span<const int64_t> positions, size_t limit) {
  return std::ranges::lower_bound(positions, static_cast<int64_t>(limit)) - positions.begin();
}

void ReadDecimals(ByteReader& in, size_t wanted, std::span<FloatBits> out) {
  const size_t exponent = in.Fixed<uint8_t>();
  ReadFirstIntegers(in, wanted, AsWritableSigned(out));
  out = out.first(wanted);
  if (!in.ok() || exponent >= kPowersOfTen.size()) return in.Fail();
  ConvertDigits(out, kPowersOfTen[exponent]);
}

void ReadCorrections(ByteReader& in, size_t wanted, std::span<FloatBits> out) {
  ColumnArray<int64_t> corrections;
  ReadFirstIntegers(in, wanted, {corrections.data(), out.size()});
  if (!in.ok()) return;
  for (size_t i = 0; i < wanted; ++i) out[i] += corrections[i];
}

void ReadRuns(ByteReader& in, int nesting, size_t wanted, std::span<FloatBits> out) {
  ColumnArray<int64_t> storage;
  auto run_ends = ReadPositions(in, out.size() - 1, storage);
  const size_t runs = run_ends.size() + 1;
  run_ends = run_ends.first(CountBelow(run_ends, wanted - 1));
  out = out.first(wanted);
  ColumnArray<FloatBits> run_values;
  ReadFloats(in, nesting, run_ends.size() + 1, {run_values.data(), runs});
  if (!in.ok()) return;
  // Writing past a run's end, where the next run overwrites it, spares short runs a branch.
  constexpr size_t kStep = 8;
  size_t at = 0;
  size_t run = 0;
  for (; run < run_ends.size() && run_ends[run] + kStep <= out.size(); ++run) {
    const size_t end = run_ends[run] + 1;
    const FloatBits value = run_values[run];
    for (; at < end; at += kStep) FillFixed<kStep>(&out[at], value);
    at = end;
  }
  for (; run <= run_ends.size(); ++run) {
    const size_t end = run < run_ends.size() ? run_ends[run] + 1 : out.size();
    FillFast(out.subspan(at, end - at), run_values[run]);
    at = end;
  }
}

void ReadPatched(ByteReader& in, int nesting, std::span<FloatBits> out) {
  ColumnArray<int64_t> storage;
  const auto positions = ReadPositions(in, out.size(), storage);
  ColumnArray<int64_t> patches;
  ReadIntegerColumn(in, {patches.data(), positions.size()});
  // The other values are read into the tail, and move down to their places.
  size_t from = positions.size();
  ReadFloats(in, nesting, out.size() - from, out.subspan(from));
  if (!in.ok()) return;
  int64_t at = 0;
  for (size_t i = 0; i < positions.size(); ++i) {
    while (at < positions[i]) out[at++] = out[from++];
    out[at++] = patches[i];
  }
}

void ReadRecalled(ByteReader& in, int nesting, std::span<FloatBits> out) {
  const std::span<int64_t> distances = AsWritableSigned(out);
  ReadIntegerColumn(in, distances);
  if (!in.ok()) return;
  ColumnArray<FloatBits> distinct;
  const size_t count = std::ranges::count(distances, 0);
  ReadFloats(in, nesting, count, {distinct.data(), count});
  if (!in.ok()) return;
  size_t known = 0;
  for (FloatBits& value : out) {
    const uint64_t distance = value;
    if (distance > known) return in.Fail();
    value = distinct[known - distance];
    known += distance == 0;
  }
}

void ReadFloats(ByteReader& in, int nesting, size_t wanted, std::span<FloatBits> out) {
  if (wanted == 0) return;
  if (nesting > kMaxFloatNesting) return in.Fail();
  switch (in.Fixed<FloatTag>()) {
    case FloatTag::kSmallConstant:
      return FillFast(out.first(wanted), DecimalBits(static_cast<int64_t>(in.Varint()), 1));
    case FloatTag::kConstant:
      return FillFast(out.first(wanted), in.Fixed<FloatBits>());
    case FloatTag::kBits:
      return ReadFirstIntegers(in, wanted, AsWritableSigned(out));
    case FloatTag::kDecimal:
      return ReadDecimals(in, wanted, out);
    case FloatTag::kCorrectedDecimal:
      ReadDecimals(in, out.size(), out);
      return ReadCorrections(in, wanted, out);
    case FloatTag::kRuns:
      return ReadRuns(in, nesting + 1, wanted, out);
    case FloatTag::kPatched:
      return ReadPatched(in, nesting + 1, out);
    case FloatTag::kRecalled:
      return ReadRecalled(in, nesting + 1, out);
    case FloatTag::kRelated:  // Only a RelatedDecoder can read it.
      break;
  }
  in.Fail();
}

}  // namespace

[[gnu::noinline]] std::optional<size_t> ChooseExponent(std::span<const FloatBits> values) {
  return WithBestInstructions([values] { return SampleExponent(values); });
}

void ConvertDigits(std::span<FloatBits> values, double scale) {
  for (FloatBits& value : values.subspan(ConvertSmallDigits(values, scale)))
    value = DecimalBits(static_cast<int64_t>(value), scale);
}

void PutFloatColumn(std::span<const FloatBits> values, ByteBuffer& out) {
  MR_CHECK(values.size() <= kMaxColumnValues);
  if (values.empty()) return;
  // Each value equals the next exactly if the column equals itself shifted by one.
  if (std::equal(values.begin() + 1, values.end(), values.begin())) {
    return PutConstantFloat(values[0], out);
  }
  WithBestInstructions([=, &out] { PutVaryingFloats(values, out); });
}

void ReadFloatColumn(ByteReader& in, std::span<FloatBits> out) {
  ReadFirstFloats(in, out.size(), out);
}

[[gnu::noinline]] void ReadFirstFloats(ByteReader& in, size_t wanted, std::span<FloatBits> out) {
  MR_CHECK(wanted <= out.size() && out.size() <= kMaxColumnValues);
  ReadFloats(in, 0, wanted, out);
}

}  // namespace millrace::codec
