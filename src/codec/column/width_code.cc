#include "codec/column/width_code.h"

#include <algorithm>
#include <array>
#include <bit>

#include "codec/bit_reader.h"
#include "codec/bit_writer.h"

namespace millrace::codec {
namespace {

constexpr unsigned kMaxCodedWidth = 54;
constexpr uint8_t kIsSignedFlag = 0x80;

using WidthCounts = std::array<uint32_t, kMaxCodedWidth + 1>;

// The fewest bits for `count` numbers of these widths, and the low bits that give them.
std::pair<size_t, unsigned> ChooseWidthCode(const WidthCounts& counts, unsigned widest,
                                            size_t count) {
  std::pair<size_t, unsigned> best = {SIZE_MAX, 0};
  size_t wider = 0;
  size_t wider_bits = 0;
  for (unsigned low = widest + 1; low-- > 0;) {
    best = std::min(best, {(count - wider) * (1 + low) + 2 * wider_bits - wider * low, low});
    wider += counts[low];
    wider_bits += counts[low] * low;
  }
  return best;
}

}  // namespace

WidthEncoder::WidthEncoder(std::span<const int64_t> values, int64_t lowest, int64_t highest)
    : values_(values) {
  const unsigned widest = std::bit_width(static_cast<uint64_t>(WrappingSub(highest, lowest))) + 1;
  if (widest > kMaxCodedWidth) return;
  WidthCounts around_zero = {};
  WidthCounts from_lowest = {};
  for (const int64_t value : values) {
    ++around_zero[std::bit_width(ZigZag(value))];
    ++from_lowest[std::bit_width(static_cast<uint64_t>(value - lowest))];
  }
  const auto with_sign = ChooseWidthCode(around_zero, widest, values.size());
  const auto without = ChooseWidthCode(from_lowest, widest, values.size());
  is_signed_ = with_sign.first < without.first;
  origin_ = is_signed_ ? 0 : lowest;
  low_bits_ = (is_signed_ ? with_sign : without).second;
  bytes_ = 1 + BytesForBits(std::min(with_sign.first, without.first));
}

void WidthEncoder::Put(ByteBuffer& out) const {
  const unsigned low = low_bits_;
  char* const at = out.Room(bytes_ + MsbBitWriter::kSlackBytes);
  MsbBitWriter bits(Store<uint8_t>(at, low | (is_signed_ ? kIsSignedFlag : 0)));
  for (const int64_t value : values_) {
    const uint64_t number = is_signed_ ? ZigZag(value) : value - origin_;
    const unsigned zeros = std::bit_width(number >> low);
    unsigned count = zeros + low + std::max(zeros, 1U);
    if (count > MsbBitWriter::kMaxPutBits) [[unlikely]] {
      bits.Put(0, zeros);
      count -= zeros;
    }
    bits.Put(number | uint64_t{zeros == 0} << low, count);
  }
  out.SetEnd(bits.end());
}

void ReadWidthCoded(ByteReader& in, int64_t origin, uint64_t factor, std::span<int64_t> out) {
  const auto form = in.Fixed<uint8_t>();
  const bool is_signed = (form & kIsSignedFlag) != 0;
  const unsigned low = form & (kIsSignedFlag - 1);
  MsbBitReader::Word spare;
  MsbBitReader bits(in.rest(), spare);
  for (int64_t& value : out) {
    const uint64_t window = bits.Peek();
    const unsigned zeros = std::countl_zero(window | 1);
    const unsigned skipped = std::max(zeros, 1U);
    const unsigned width = zeros + low;
    uint64_t number = 0;
    if (skipped + width <= kMaxCodedWidth) [[likely]] {
      number = window << skipped >> 1 >> (63 - width);
      bits.Skip(skipped + width);
    } else {
      if (width > kMaxCodedWidth) return in.Fail();
      bits.Skip(skipped);
      number = bits.Get(width);
    }
    value = static_cast<int64_t>(origin + factor * (is_signed ? UnZigZag(number) : number));
  }
  in.Bytes(bits.bytes_read());
}

}  // namespace millrace::codec
