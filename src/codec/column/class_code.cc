#include "codec/column/class_code.h"

#include <algorithm>
#include <bit>

#include "codec/bit_reader.h"
#include "codec/bit_writer.h"
#include "codec/column/fill.h"

namespace millrace::codec {
namespace {

constexpr unsigned kClassOfZero = kValueClasses / 2;
constexpr unsigned kMaxCodeLength = 10;
constexpr unsigned kCodeSpace = 1U << kMaxCodeLength;
constexpr unsigned kLengthFieldBits = 4;
constexpr unsigned kLargestSkipLog = 4;

uint64_t Magnitude(int64_t value) { return static_cast<uint64_t>(value ^ (value >> 63)); }

// Classes increase with the value, and are symmetric: v and -1 - v have the same rank.
unsigned ClassOf(int64_t value, unsigned low_bits) {
  const uint64_t magnitude = Magnitude(value) >> low_bits;
  const unsigned raw_bits = std::bit_width(magnitude | 2) - 2;
  const auto rank = static_cast<int64_t>(2 * raw_bits + (magnitude >> raw_bits));
  return kClassOfZero + (rank ^ (value >> 63));
}

unsigned RankOf(unsigned value_class) {
  return value_class < kClassOfZero ? kClassOfZero - 1 - value_class : value_class - kClassOfZero;
}

unsigned RawBitsOf(unsigned value_class) { return std::max(RankOf(value_class) / 2, 1U) - 1; }

// The lowest value of a class, before the low bits are added.
uint64_t BaseOf(unsigned value_class) {
  const unsigned raw_bits = RawBitsOf(value_class);
  const uint64_t top = RankOf(value_class) - 2 * raw_bits;
  return (value_class < kClassOfZero ? ~top : top) << raw_bits;
}

// Classes far finer than the values' spread would only make the table longer.
unsigned ChooseLowBits(std::span<const int64_t> values) {
  std::array<uint8_t, 64> widths = {};
  const size_t stride = values.size() / 64 + 1;
  size_t sampled = 0;
  for (size_t i = 0; i < values.size(); i += stride, ++sampled) {
    ++widths[std::bit_width(Magnitude(values[i]))];
  }
  unsigned quartile = 0;
  for (size_t below = widths[0]; below * 4 <= sampled;) below += widths[++quartile];
  return std::max(quartile, 1U) - 1;
}

// Huffman's algorithm with two queues. `weights` rise, and there are two or more. Returns false if
// a code is too long.
bool AssignLengths(std::span<const uint32_t> weights, std::span<uint8_t> lengths) {
  const size_t leaves = weights.size();
  const size_t root = 2 * leaves - 2;
  std::array<uint32_t, 2 * kValueClasses> weight;
  std::array<uint16_t, 2 * kValueClasses> parent;
  std::ranges::copy(weights, weight.begin());
  size_t leaf = 0;
  size_t inner = leaves;
  for (size_t node = leaves; node <= root; ++node) {
    weight[node] = UINT32_MAX;
    unsigned sum = 0;
    for (int child = 0; child < 2; ++child) {
      const bool take_leaf = (leaf < leaves) & (weight[leaf] <= weight[inner]);
      const size_t taken = take_leaf ? leaf : inner;
      leaf += take_leaf;
      inner += !take_leaf;
      sum += weight[taken];
      parent[taken] = node;
    }
    weight[node] = sum;
  }
  std::array<uint8_t, 2 * kValueClasses> depth;
  depth[root] = 0;
  for (size_t node = root; node-- > 0;) depth[node] = depth[parent[node]] + 1;
  std::copy_n(depth.begin(), leaves, lengths.begin());
  return depth[0] <= kMaxCodeLength;
}

// `unsorted` holds count << 8 | class, for two classes or more.
void BuildCode(std::span<const uint32_t> unsorted,
               std::array<uint8_t, kValueClasses>& code_lengths) {
  // They are few and distinct, so a count without branches sorts them sooner.
  std::array<uint32_t, kValueClasses> sorted;
  for (const uint32_t entry : unsorted) {
    uint32_t below = 0;
    for (const uint32_t other : unsorted) below += other < entry;
    sorted[below] = entry;
  }
  const std::span<const uint32_t> used(sorted.data(), unsorted.size());
  std::array<uint32_t, kValueClasses> weights;
  std::array<uint8_t, kValueClasses> lengths;
  // Making the rare classes less rare shortens the longest codes.
  for (uint32_t floor = 1;; floor *= 2) {
    for (size_t i = 0; i < used.size(); ++i) weights[i] = std::max(used[i] >> 8, floor);
    if (AssignLengths(std::span(weights).first(used.size()), lengths)) break;
  }
  for (size_t i = 0; i < used.size(); ++i) code_lengths[used[i] & 0xff] = lengths[i];
}

// Calls `emit` with each four-bit field of the table: a length, or a skip of unused classes.
template <typename Emit>
void ForEachLengthField(std::span<const uint8_t> lengths, Emit emit) {
  unsigned unused = 0;
  for (const uint8_t length : lengths) {
    if (length == 0) {
      ++unused;
      continue;
    }
    while (unused > 0) {
      const unsigned log = std::min<unsigned>(std::bit_width(unused) - 1, kLargestSkipLog);
      emit(kMaxCodeLength + 1 + log);
      unused -= 1U << log;
    }
    emit(length);
  }
}

// Hands out canonical codes: shorter ones first, and in class order within a length. A code is
// given as its first slot in a table of kCodeSpace.
class CanonicalCodes {
 public:
  explicit CanonicalCodes(std::span<const uint8_t> lengths) {
    for (const uint8_t length : lengths) next_[length + 1] += kCodeSpace >> length;
    next_[1] = 0;
    for (unsigned length = 2; length <= kMaxCodeLength; ++length) {
      next_[length] += next_[length - 1];
    }
  }

  unsigned Take(unsigned length) {
    return std::exchange(next_[length], next_[length] + (kCodeSpace >> length));
  }

 private:
  std::array<unsigned, kMaxCodeLength + 2> next_ = {};
};

// What the next bits of the code stream mean.
struct DecodingTable {
  struct Slot {
    uint8_t length;
    uint8_t used_class;
  };

  // Returns false unless the lengths make a complete code.
  bool Read(MsbBitReader& codes, unsigned first_class, unsigned low_bits);

  unsigned used = 0;
  unsigned index_bits = 0;
  unsigned max_raw_bits = 0;
  std::array<Slot, kCodeSpace> slots;
  std::array<uint64_t, kValueClasses> bases;
  std::array<uint8_t, kValueClasses> raw_bits;
};

bool DecodingTable::Read(MsbBitReader& codes, unsigned first_class, unsigned low_bits) {
  std::array<uint8_t, kValueClasses> lengths;
  unsigned space = 0;
  for (unsigned value_class = first_class; space < kCodeSpace;) {
    const unsigned field = codes.Get(kLengthFieldBits);
    if (field == 0 || value_class >= kValueClasses) return false;
    if (field > kMaxCodeLength) {
      value_class += 1U << (field - kMaxCodeLength - 1);
      continue;
    }
    max_raw_bits = std::max(max_raw_bits, RawBitsOf(value_class) + low_bits);
    if (max_raw_bits > 63) return false;
    raw_bits[used] = RawBitsOf(value_class) + low_bits;
    bases[used] = BaseOf(value_class++) << low_bits;
    lengths[used++] = field;
    space += kCodeSpace >> field;
    index_bits = std::max(index_bits, field);
  }
  if (space != kCodeSpace) return false;
  CanonicalCodes canonical({lengths.data(), used});
  for (unsigned i = 0; i < used; ++i) {
    const unsigned first = canonical.Take(lengths[i]) >> (kMaxCodeLength - index_bits);
    FillFast<Slot>({&slots[first], size_t{1} << (index_bits - lengths[i])},
                   {lengths[i], static_cast<uint8_t>(i)});
  }
  return true;
}

// Fills `out` with each class's base plus read_raw(its raw bits), and returns the advanced reader.
template <typename ReadRaw>
MsbBitReader DecodeValues(const DecodingTable& table, MsbBitReader codes, ReadRaw read_raw,
                          std::span<int64_t> out) {
  constexpr size_t kCodesPerPeek = MsbBitReader::kMaxGetBits / kMaxCodeLength;
  const unsigned index_shift = 64 - table.index_bits;
  const auto decode = [&](uint64_t& window) {
    const DecodingTable::Slot& slot = table.slots[window >> index_shift];
    window <<= slot.length;
    codes.Skip(slot.length);
    return static_cast<int64_t>(table.bases[slot.used_class] +
                                read_raw(table.raw_bits[slot.used_class]));
  };
  for (; out.size() >= kCodesPerPeek; out = out.subspan(kCodesPerPeek)) {
    uint64_t window = codes.Peek();
#pragma GCC unroll 5
    for (size_t i = 0; i < kCodesPerPeek; ++i) out[i] = decode(window);
  }
  uint64_t window = codes.Peek();
  for (int64_t& value : out) value = decode(window);
  return codes;
}

}  // namespace

ClassEncoder::ClassEncoder(std::span<const int64_t> values)
    : values_(values), low_bits_(ChooseLowBits(values)) {
  std::array<uint32_t, kValueClasses> counts = {};
  const unsigned low_bits = low_bits_;
  unsigned first = kValueClasses;
  unsigned last = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const unsigned value_class = ClassOf(values[i], low_bits);
    classes_[i] = value_class;
    ++counts[value_class];
    first = std::min(first, value_class);
    last = std::max(last, value_class);
  }
  if (first == last) return;
  first_class_ = first;
  last_class_ = last;

  std::array<uint32_t, kValueClasses> used;
  size_t used_count = 0;
  for (unsigned value_class = first; value_class <= last; ++value_class) {
    used[used_count] = counts[value_class] << 8 | value_class;
    used_count += counts[value_class] != 0;
  }
  BuildCode(std::span(used).first(used_count), code_lengths_);

  size_t code_bits = 0;
  size_t raw_bits = 0;
  ForEachLengthField(std::span(code_lengths_).subspan(first, last - first + 1),
                     [&](unsigned) { code_bits += kLengthFieldBits; });
  for (const uint32_t entry : std::span(used).first(used_count)) {
    code_bits += (entry >> 8) * code_lengths_[entry & 0xff];
    raw_bits += (entry >> 8) * (RawBitsOf(entry & 0xff) + low_bits);
  }
  code_bytes_ = BytesForBits(code_bits);
  bytes_ = 2 + VarintSize(code_bytes_) + code_bytes_ + BytesForBits(raw_bits);
}

void ClassEncoder::Put(ByteBuffer& out) const {
  const auto lengths =
      std::span(code_lengths_).subspan(first_class_, last_class_ - first_class_ + 1);
  CanonicalCodes canonical(lengths);
  std::array<uint16_t, kValueClasses> codes;
  std::array<uint8_t, kValueClasses> raw_bits;
  for (unsigned value_class = first_class_; value_class <= last_class_; ++value_class) {
    const unsigned length = code_lengths_[value_class];
    codes[value_class] = length == 0 ? 0 : canonical.Take(length) >> (kMaxCodeLength - length);
    raw_bits[value_class] = RawBitsOf(value_class) + low_bits_;
  }

  char* at = out.Room(bytes_ + MsbBitWriter::kSlackBytes);
  at = Store<uint8_t>(at, low_bits_);
  at = Store<uint8_t>(at, first_class_);
  MsbBitWriter code_stream(StoreVarint(at, code_bytes_));
  ForEachLengthField(lengths, [&](unsigned field) { code_stream.Put(field, kLengthFieldBits); });
  const std::span<const int64_t> values = values_;
  for (const uint8_t value_class : std::span(classes_).first(values.size())) {
    code_stream.Put(codes[value_class], code_lengths_[value_class]);
  }
  MsbBitWriter raw_stream(code_stream.end());
  for (size_t i = 0; i < values.size(); ++i) {
    const unsigned width = raw_bits[classes_[i]];
    raw_stream.PutWide(values[i] & ((uint64_t{1} << width) - 1), width);
  }
  out.SetEnd(raw_stream.end());
}

void ReadClassCoded(ByteReader& in, int64_t centre, uint64_t factor, bool is_whole,
                    std::span<int64_t> out) {
  const unsigned low_bits = in.Fixed<uint8_t>();
  const unsigned first_class = in.Fixed<uint8_t>();
  const uint64_t code_bytes = in.Varint();
  std::array<MsbBitReader::Word, 2> spare;
  MsbBitReader codes(in.Bytes(code_bytes), spare[0]);
  DecodingTable table;
  if (!in.ok() || !table.Read(codes, first_class, low_bits)) return in.Fail();
  for (uint64_t& base : std::span(table.bases).first(table.used)) base = centre + factor * base;

  MsbBitReader raw(in.rest(), spare[1]);
  if (table.max_raw_bits <= MsbBitReader::kMaxGetBits) {
    codes = DecodeValues(
        table, codes, [&raw, factor](unsigned bits) { return factor * raw.Get(bits); }, out);
  } else {
    codes = DecodeValues(
        table, codes, [&raw, factor](unsigned bits) { return factor * raw.GetWide(bits); }, out);
  }
  if (is_whole ? codes.bytes_read() != code_bytes : codes.bytes_read() > code_bytes)
    return in.Fail();
  in.Bytes(raw.bytes_read());
}

}  // namespace millrace::codec
