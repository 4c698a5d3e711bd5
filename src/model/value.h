#pragma once

#include <bit>
#include <cstdint>

namespace millrace::inline model {

// A double, moved as an integer so that every NaN keeps its payload.
using FloatBits = uint64_t;

// The signalling NaN that ends a series. A histogram carries it in its sum.
inline constexpr FloatBits kStaleMarker = 0x7ff0000000000002;

constexpr FloatBits ToBits(double value) { return std::bit_cast<FloatBits>(value); }
constexpr double FromBits(FloatBits bits) { return std::bit_cast<double>(bits); }

}  // namespace millrace::inline model
