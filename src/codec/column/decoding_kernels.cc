// Highway includes this file again for each instruction set.

#include "codec/column/decoding_kernels.h"

#include <array>

#include "base/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/column/decoding_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace millrace::codec::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Each lane shifts its own value out of one shared word.
size_t UnpackNarrowValues(MsbBitReader& reader, unsigned width, uint64_t base, uint64_t* out,
                          size_t size) {
  constexpr size_t kGroup = 4;
  if (width * kGroup > MsbBitReader::kMaxGetBits) return 0;
  const hn::CappedTag<uint64_t, kGroup> d;
  std::array<uint64_t, kGroup> shifts;
  for (size_t i = 0; i < kGroup; ++i) shifts[i] = (64 - (i + 1) * width) % 64;
  const auto mask = hn::Set(d, (uint64_t{1} << width) - 1);
  MsbBitReader bits = reader;  // A copy stays in registers.
  size_t done = 0;
  for (; done + kGroup <= size; done += kGroup) {
    const auto word = hn::Set(d, bits.Peek());
    bits.Skip(width * kGroup);
    for (size_t i = 0; i < kGroup; i += hn::Lanes(d)) {
      const auto values = hn::And(hn::Shr(word, hn::LoadU(d, &shifts[i])), mask);
      hn::StoreU(hn::Add(values, hn::Set(d, base)), d, out + done + i);
    }
  }
  reader = bits;
  return done;
}

// Added to the bits of 1.5 * 2^52, small digits make that double plus the digits.
size_t ConvertSmallDigits(FloatBits* values, size_t size, double scale) {
  constexpr double kAnchor = 0x1.8p52;
  const hn::ScalableTag<double> d;
  const hn::RebindToUnsigned<decltype(d)> words;
  const auto anchor = hn::Set(d, kAnchor);
  const auto exponent = hn::ShiftRight<52>(hn::BitCast(words, anchor));
  const bool divides = scale != 1;
  size_t done = 0;
  for (; done + hn::Lanes(d) <= size; done += hn::Lanes(d)) {
    const auto sum = hn::Add(hn::LoadU(words, values + done), hn::BitCast(words, anchor));
    if (!hn::AllTrue(words, hn::Eq(hn::ShiftRight<52>(sum), exponent))) break;
    auto value = hn::Sub(hn::BitCast(d, sum), anchor);
    if (divides) value = hn::Div(value, hn::Set(d, scale));
    hn::StoreU(hn::BitCast(words, value), words, values + done);
  }
  return done;
}

bool IsEachGreater(const int64_t* values, size_t size) {
  const hn::ScalableTag<int64_t> d;
  auto all = hn::FirstN(d, hn::Lanes(d));
  size_t i = 1;
  for (; i + hn::Lanes(d) <= size; i += hn::Lanes(d))
    all = hn::And(all, hn::Lt(hn::LoadU(d, values + i - 1), hn::LoadU(d, values + i)));
  bool rises = hn::AllTrue(d, all);
  for (; i < size; ++i) rises &= values[i - 1] < values[i];
  return rises;
}

}  // namespace millrace::codec::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::codec {

HWY_EXPORT(UnpackNarrowValues);
HWY_EXPORT(ConvertSmallDigits);
HWY_EXPORT(IsEachGreater);

bool RisesStrictly(std::span<const int64_t> values) {
  return HWY_DYNAMIC_DISPATCH(IsEachGreater)(values.data(), values.size());
}

size_t UnpackNarrowValues(MsbBitReader& bits, unsigned width, int64_t base,
                          std::span<int64_t> out) {
  auto* const words = reinterpret_cast<uint64_t*>(out.data());
  return HWY_DYNAMIC_DISPATCH(UnpackNarrowValues)(bits, width, base, words, out.size());
}

size_t ConvertSmallDigits(std::span<FloatBits> values, double scale) {
  return HWY_DYNAMIC_DISPATCH(ConvertSmallDigits)(values.data(), values.size(), scale);
}

}  // namespace millrace::codec
#endif
