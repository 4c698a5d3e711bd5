#include "codec/column/shape_code.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <mutex>

#include "codec/bit_reader.h"
#include "codec/bit_writer.h"
#include "codec/column/column.h"
#include "codec/column/column_parts.h"
#include "codec/column/decoding_kernels.h"

namespace millrace::codec {
namespace {

constexpr unsigned kStateBits = 10;
constexpr unsigned kStates = 1U << kStateBits;
// A number is a symbol and low bits. The symbol past the last is an escape.
constexpr unsigned kSymbols = 64;
constexpr unsigned kEscape = kSymbols;
constexpr unsigned kBellCentre = kSymbols / 2;
constexpr unsigned kBells = 16;
// The shapes after the bells are flat, over 2 to kSymbols symbols.
constexpr unsigned kShapes = kBells + kSymbols - 1;
// Four of them fit into one read. Wider numbers have little to gain.
constexpr unsigned kMaxShapeLowBits = MsbBitReader::kMaxGetBits / 4;
// So no sum overflows.
constexpr uint64_t kMaxShapedRange = uint64_t{1} << 40;
constexpr double kShapeHeadBits = 4 * 8 + 2 * kStateBits;

double DeviationOfBell(unsigned shape) { return ((4 + shape % 4) << shape / 4) / 8.0; }

using StateCounts = std::array<unsigned, kSymbols + 1>;

// Only exactly rounded operations, since the format depends on the result.
StateCounts CountsOfBell(unsigned shape) {
  const double deviation = DeviationOfBell(shape);
  std::array<double, kSymbols> weights;
  double total = 0;
  for (unsigned symbol = 0; symbol < kSymbols; ++symbol) {
    const double distance = static_cast<double>(symbol) - kBellCentre;
    double power = 1 + distance * distance / (128 * deviation * deviation);
    for (int i = 0; i < 6; ++i) power *= power;
    total += weights[symbol] = 1 / power;
  }
  StateCounts counts;
  unsigned used = counts[kEscape] = 1;
  for (unsigned symbol = 0; symbol < kSymbols; ++symbol)
    used += counts[symbol] = std::lround(weights[symbol] / total * (kStates - 1));
  counts[kBellCentre] += kStates - used;
  return counts;
}

StateCounts CountsOfFlat(unsigned symbols) {
  StateCounts counts = {};
  for (unsigned symbol = 0; symbol < symbols; ++symbol)
    counts[symbol] = kStates / symbols + (symbol < kStates % symbols);
  return counts;
}

struct ShapeTable {
  // The symbol of a state. The next state is `base` plus so many bits of the stream.
  struct Decoding {
    uint16_t base;
    uint8_t bits;
    uint8_t symbol;
  };
  // The encoder's states are kStates higher. Those from `threshold` give `bits`, and others one
  // less.
  struct Encoding {
    uint16_t threshold;
    int16_t first;  // In `states`, less the symbol's count.
    uint8_t bits;
    uint8_t symbol;  // kEscape for one that has no state.
    uint16_t cost;   // In 1/256 bits; for an escape, with a usual number.
  };

  void Build(const StateCounts& counts);

  std::array<Decoding, kStates> decodings;
  std::array<Encoding, kSymbols + 1> encodings;
  std::array<uint16_t, kStates> states;  // By symbol.
};

void ShapeTable::Build(const StateCounts& counts) {
  // Each symbol's states are spread evenly.
  struct Place {
    unsigned symbol;
    unsigned number;
  };
  std::array<Place, kStates> places;
  for (unsigned symbol = 0, at = 0; symbol <= kEscape; ++symbol) {
    const unsigned count = counts[symbol];
    if (count == 0) continue;
    const unsigned bits = kStateBits + 1 - std::bit_width(count);
    const double cost = kStateBits - std::log2(count) + (symbol == kEscape ? 16 : 0);
    encodings[symbol] = {static_cast<uint16_t>(count << bits), static_cast<int16_t>(at - count),
                         static_cast<uint8_t>(bits), static_cast<uint8_t>(symbol),
                         static_cast<uint16_t>(cost * 256)};
    for (unsigned number = 0; number < count; ++number) places[at++] = {symbol, number};
  }
  for (unsigned symbol = 0; symbol < kEscape; ++symbol) {
    if (counts[symbol] == 0) encodings[symbol] = encodings[kEscape];
  }
  std::ranges::stable_sort(places, [&counts](Place a, Place b) {
    return (2 * a.number + 1) * counts[b.symbol] < (2 * b.number + 1) * counts[a.symbol];
  });
  for (unsigned state = 0; state < kStates; ++state) {
    const auto [symbol, number] = places[state];
    const unsigned rank = counts[symbol] + number;
    const unsigned bits = kStateBits + 1 - std::bit_width(rank);
    decodings[state] = {static_cast<uint16_t>((rank << bits) - kStates), static_cast<uint8_t>(bits),
                        static_cast<uint8_t>(symbol)};
    states[encodings[symbol].first + static_cast<int>(rank)] = kStates + state;
  }
}

// A table takes memory only once it is used.
[[gnu::noinline]] const ShapeTable& TableOfShape(unsigned shape) {
  static std::array<std::once_flag, kShapes> built;
  static std::array<ShapeTable, kShapes> tables;
  std::call_once(built[shape], [shape] {
    tables[shape].Build(shape < kBells ? CountsOfBell(shape) : CountsOfFlat(shape - kBells + 2));
  });
  return tables[shape];
}

const ShapeTable::Encoding& EncodingOf(const ShapeTable& table, int64_t number, unsigned low_bits) {
  return table.encodings[std::min<uint64_t>(number >> low_bits, kEscape)];
}

void PutLowBits(std::span<const int64_t> values, int64_t origin, unsigned bits, ByteBuffer& out) {
  if (bits == 0) return;
  MsbBitWriter stream(out.Room(BytesForBits(values.size() * bits) + MsbBitWriter::kSlackBytes));
  const auto low = [=](size_t i) -> uint64_t { return (values[i] - origin) & ((1 << bits) - 1); };
  size_t i = 0;
  for (; i + 4 <= values.size(); i += 4)
    stream.Put(((low(i) << bits | low(i + 1)) << bits | low(i + 2)) << bits | low(i + 3), 4 * bits);
  for (; i < values.size(); ++i) stream.Put(low(i), bits);
  out.SetEnd(stream.end());
}

void ReadLowBits(std::string_view bytes, unsigned bits, std::span<int64_t> out) {
  MsbBitReader::Word spare;
  MsbBitReader stream(bytes, spare);
  for (int64_t& value : out.subspan(UnpackNarrowValues(stream, bits, 0, out)))
    value = static_cast<int64_t>(stream.Get(bits));
}

void PutEscapes(const ShapeTable& table, std::span<const int64_t> values, int64_t origin,
                unsigned low_bits, ByteBuffer& out) {
  ByteBuffer symbols;
  for (const int64_t value : values) {
    if (EncodingOf(table, value - origin, low_bits).symbol == kEscape) [[unlikely]]
      PutSigned(symbols, (value - origin) >> low_bits);
  }
  PutString(out, symbols.view());
}

// The writer goes backwards, so that the reader can go forwards.
void PutSymbols(const ShapeTable& table, std::span<const int64_t> values, int64_t origin,
                unsigned low_bits, ByteBuffer& out) {
  std::array<char, BytesForBits(kMaxColumnValues * kStateBits) + 16> bytes;
  char* end = bytes.data() + bytes.size();  // Of the bytes that are not complete.
  uint64_t word = 0;
  unsigned filled = 0;
  const auto prepend = [&](uint64_t field, unsigned bits) {
    word |= field << filled;
    filled += bits;
  };
  const auto store = [&] {
    Store(end - sizeof(word), __builtin_bswap64(word));
    end -= filled / 8;
    word >>= filled / 8 * 8;
    filled %= 8;
  };
  const auto step = [&](unsigned& state, size_t i) {
    const ShapeTable::Encoding& code = EncodingOf(table, values[i] - origin, low_bits);
    const unsigned bits = code.bits - (state < code.threshold);
    prepend(state & ((1U << bits) - 1), bits);
    state = table.states[code.first + static_cast<int>(state >> bits)];
  };
  unsigned even = kStates;
  unsigned odd = kStates;
  size_t left = values.size();
  if (left % 2 == 1) step(even, --left);
  for (; left > 0; left -= 2) {
    step(odd, left - 1);
    step(even, left - 2);
    store();
  }
  prepend(odd - kStates, kStateBits);
  prepend(even, kStateBits + 1);  // Its highest bit marks the start.
  store();
  out.append({end - (filled > 0 ? 1 : 0), bytes.data() + bytes.size()});
}

// Symbols take turns with two states, so that their table lookups overlap.
void ReadSymbols(const ShapeTable& table, ByteReader& in, std::span<uint8_t> out) {
  MsbBitReader::Word spare;
  MsbBitReader stream(in.rest(), spare);
  const int padding = std::countl_zero(stream.Peek());
  if (padding >= 8) return in.Fail();
  stream.Skip(padding + 1);
  size_t even = stream.Get(kStateBits);
  size_t odd = stream.Get(kStateBits);
  uint64_t window = 0;
  const auto step = [&](size_t& state) {
    const ShapeTable::Decoding& found = table.decodings[state];
    state = found.base + (window >> 1 >> (63 - found.bits));
    window <<= found.bits;
    stream.Skip(found.bits);
    return found.symbol;
  };
  size_t i = 0;
  for (; i + 4 <= out.size(); i += 4) {
    window = stream.Peek();
    out[i] = step(even);
    out[i + 1] = step(odd);
    out[i + 2] = step(even);
    out[i + 3] = step(odd);
  }
  for (window = stream.Peek(); i < out.size(); ++i) out[i] = i % 2 == 0 ? step(even) : step(odd);
  in.Bytes(stream.bytes_read());
}

}  // namespace

ShapeEncoder::ShapeEncoder(std::span<const int64_t> values, int64_t lowest, int64_t highest,
                           size_t bytes_to_beat)
    : values_(values), least_bits_(8 * static_cast<double>(bytes_to_beat) - kShapeHeadBits) {
  if (AbsoluteValue(lowest) > kMaxShapedRange || AbsoluteValue(highest) > kMaxShapedRange) return;
  const uint64_t range = highest - lowest;
  const unsigned low_bits = std::bit_width(range / kSymbols);
  const unsigned symbols = (range >> low_bits) + 1;
  Offer(static_cast<double>(values.size()) * (low_bits + std::log2(symbols)), kBells + symbols - 2,
        low_bits, lowest);
  TryBell();
}

void ShapeEncoder::Offer(double bits, unsigned shape, unsigned low_bits, int64_t origin) {
  if (bits >= least_bits_ || low_bits > kMaxShapeLowBits) return;
  is_smaller_ = true;
  least_bits_ = bits;
  shape_ = shape;
  low_bits_ = low_bits;
  origin_ = origin;
}

void ShapeEncoder::TryBell() {
  const auto count = static_cast<double>(values_.size());
  int64_t sum = 0;
  for (const int64_t value : values_) sum += value;
  const int64_t mean = RoundToDigits(static_cast<double>(sum) / count);
  uint64_t distances = 0;
  for (const int64_t value : values_) distances += AbsoluteValue(value - mean);
  // The mean distance of a bell curve is 0.8 deviations, and its entropy that of 4.13 even ones.
  double deviation = 1.2533 * static_cast<double>(distances) / count;
  if (deviation < DeviationOfBell(0) || count * std::log2(4.13 * deviation) >= least_bits_) return;
  unsigned low_bits = 0;
  for (; deviation > 7.5; deviation /= 2) ++low_bits;
  unsigned shape = 0;
  while (shape + 1 < kBells && DeviationOfBell(shape) + DeviationOfBell(shape + 1) < 2 * deviation)
    ++shape;

  const int64_t origin = mean - (int64_t{2 * kBellCentre + 1} << low_bits) / 2;
  const ShapeTable& table = TableOfShape(shape);
  size_t cost = 0;
  for (const int64_t value : values_) cost += EncodingOf(table, value - origin, low_bits).cost;
  Offer(static_cast<double>(cost) / 256 + count * low_bits, shape, low_bits, origin);
}

void ShapeEncoder::Put(ByteBuffer& out) const {
  PutFixed<uint8_t>(out, shape_);
  PutFixed<uint8_t>(out, low_bits_);
  PutLowBits(values_, origin_, low_bits_, out);
  const ShapeTable& table = TableOfShape(shape_);
  if (shape_ < kBells) PutEscapes(table, values_, origin_, low_bits_, out);
  PutSymbols(table, values_, origin_, low_bits_, out);
}

void ReadShapeCoded(ByteReader& in, int64_t origin, uint64_t factor, size_t size,
                    std::span<int64_t> out) {
  const unsigned shape = in.Fixed<uint8_t>();
  const unsigned low_bits = in.Fixed<uint8_t>();
  if (!in.ok() || shape >= kShapes || low_bits > kMaxShapeLowBits) return in.Fail();
  ReadLowBits(in.Bytes(BytesForBits(size * low_bits)), low_bits, out);
  ByteReader escapes(shape < kBells ? in.String() : std::string_view());
  ColumnArray<uint8_t> symbols;
  ReadSymbols(TableOfShape(shape), in, {symbols.data(), out.size()});
  if (!in.ok()) return;
  const auto combine = [&](auto times) {
    for (size_t i = 0; i < out.size(); ++i)
      out[i] = static_cast<int64_t>(origin + times * (out[i] | symbols[i] << low_bits));
  };
  // AVX2 cannot multiply such numbers in one step.
  factor == 1 ? combine(std::integral_constant<uint64_t, 1>()) : combine(factor);
  const std::string_view text(reinterpret_cast<const char*>(symbols.data()), out.size());
  for (size_t at = text.find(kEscape); at < text.size(); at = text.find(kEscape, at + 1)) {
    const uint64_t beyond = static_cast<uint64_t>(escapes.Signed()) - kEscape;
    out[at] = static_cast<int64_t>(out[at] + factor * (beyond << low_bits));
  }
  if (!escapes.ok()) in.Fail();
}

}  // namespace millrace::codec
