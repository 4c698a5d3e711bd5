#pragma once

// The SIMD loops of the column decoders. One that returns a count leaves some values at the end for
// its caller.

#include <cstddef>
#include <cstdint>
#include <span>

#include "codec/bit_reader.h"
#include "model/value.h"

namespace millrace::codec {

// Reads values of `width` bits, and adds `base`, wrapping. Returns how many: a multiple of four,
// and none unless four fit in one Peek().
size_t UnpackNarrowValues(MsbBitReader& bits, unsigned width, int64_t base, std::span<int64_t> out);

// Turns signed digits into the doubles digits / scale, in place. Stops at or before the first of
// 2^51 or more, and returns how many it has done.
size_t ConvertSmallDigits(std::span<FloatBits> values, double scale);

bool RisesStrictly(std::span<const int64_t> values);

}  // namespace millrace::codec
