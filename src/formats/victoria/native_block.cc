#include "formats/victoria/native_block.h"

#include <array>
#include <cmath>

#include <zstd.h>

namespace millrace::formats {
namespace {

enum NativeEncoding : uint8_t {
  kZstdSecondDifferences = 1,
  kEvenSteps = 2,
  kOneNumber = 3,
  kZstdDifferences = 4,
  kSecondDifferences = 5,
  kDifferences = 6,
};

constexpr uint64_t kMaxNativeRows = 64 << 10;  // It writes up to 8,192.

// As Go computes it. Above 1e31 that is a rounded product, and not always the nearest double.
double GoPowerOfTen(int64_t exponent) {
  static constexpr std::array kLow = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                      1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                      1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22, 1e23,
                                      1e24, 1e25, 1e26, 1e27, 1e28, 1e29, 1e30, 1e31};
  static constexpr std::array kHigh = {1e0,   1e32,  1e64,  1e96,  1e128,
                                       1e160, 1e192, 1e224, 1e256, 1e288};
  return exponent > 308 ? HUGE_VAL : kHigh[exponent / 32] * kLow[exponent % 32];
}

FloatBits FloatOfDecimal(int64_t digits, bool divides, double power) {
  if (digits == 0) return 0;
  if (digits == INT64_MAX - 1) return kStaleMarker;
  if (digits == INT64_MAX) return ToBits(HUGE_VAL);
  if (digits == INT64_MIN) return ToBits(-HUGE_VAL);
  const auto number = static_cast<double>(digits);
  return ToBits((divides ? number / power : number * power) + 0.0);  // It exports no -0.
}

}  // namespace

NativeBlockDecoder::NativeBlockDecoder() : zstd_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  MR_CHECK(zstd_ != nullptr);
}

bool NativeBlockDecoder::Decode(std::string_view block, TimeRange range, ExportedSamples& out) {
  if (layout_.has_value()) return DecodeAs(*layout_, block, range, out);
  return DecodeAs(layout_.emplace(Layout::kFull), block, range, out) ||
         DecodeAs(layout_.emplace(Layout::kShort), block, range, out);
}

bool NativeBlockDecoder::DecodeAs(Layout layout, std::string_view block, TimeRange range,
                                  ExportedSamples& out) {
  const bool is_full = layout == Layout::kFull;
  ByteReader in(block);
  const Timestamp first_time = in.Signed();
  const Timestamp last_time = is_full ? in.Signed() : 0;
  const int64_t first_value = in.Signed();
  const uint64_t count = in.Varint();
  const int64_t exponent = in.Signed();
  const auto time_encoding = in.Fixed<uint8_t>();
  const auto value_encoding = in.Fixed<uint8_t>();
  const bool is_lossy = is_full && in.Fixed<uint8_t>() != 64;
  const std::string_view times = in.String();
  const std::string_view values = in.String();
  if (!in.ok() || !in.empty() || is_lossy || count == 0 || count > kMaxNativeRows ||
      exponent < INT16_MIN || exponent > INT16_MAX ||
      !DecodeColumn(time_encoding, times, first_time, count, count) ||
      (is_full && column_.back() != last_time) || !std::ranges::is_sorted(column_)) {
    return false;
  }
  const size_t begin = std::ranges::lower_bound(column_, range.min) - column_.begin();
  const size_t end = std::ranges::upper_bound(column_, range.max) - column_.begin();
  out.times.clear();
  out.values.clear();
  if (begin >= end) return true;
  out.times.append({column_.data() + begin, end - begin});

  const bool divides = exponent < 0;
  const double power = GoPowerOfTen(std::abs(exponent));
  if (value_encoding == kOneNumber) {
    out.values.resize(end - begin, FloatOfDecimal(first_value, divides, power));
    return values.empty();
  }
  if (!DecodeColumn(value_encoding, values, first_value, count, end)) return false;
  std::transform(column_.begin() + begin, column_.end(), out.values.Extend(end - begin),
                 [=](int64_t digits) { return FloatOfDecimal(digits, divides, power); });
  return true;
}

bool NativeBlockDecoder::DecodeColumn(uint8_t encoding, std::string_view bytes, int64_t first,
                                      size_t count, size_t wanted) {
  if (encoding == kZstdDifferences || encoding == kZstdSecondDifferences) {
    decompressed_.resize(count * kMaxVarintBytes);
    const size_t size = ZSTD_decompressDCtx(zstd_.get(), decompressed_.data(), decompressed_.size(),
                                            bytes.data(), bytes.size());
    if (ZSTD_isError(size) != 0) return false;
    bytes = decompressed_.view().substr(0, size);
  }
  ByteReader in(bytes);
  column_.resize(wanted);
  int64_t number = column_[0] = first;
  int64_t step = 0;
  const std::span rest = std::span(column_).subspan(1);
  switch (encoding) {
    case kEvenSteps:
      step = in.Signed();
      [[fallthrough]];
    case kOneNumber:
      for (int64_t& next : rest) next = number = WrappingAdd(number, step);
      break;
    case kDifferences:
    case kZstdDifferences:
      for (int64_t& next : rest) next = number = WrappingAdd(number, in.Signed());
      break;
    case kSecondDifferences:
    case kZstdSecondDifferences:
      for (int64_t& next : rest) {
        step = WrappingAdd(step, in.Signed());
        next = number = WrappingAdd(number, step);
      }
      break;
    default:
      return false;
  }
  return in.ok() && (wanted < count || in.empty());
}

}  // namespace millrace::formats
