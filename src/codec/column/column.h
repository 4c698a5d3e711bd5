#pragma once

// Millrace's own encodings of a short column of numbers: see docs/formats/columns.md. Every column
// comes back bit for bit. A column does not hold its own length, and an empty one takes no bytes.
// A reader that meets bad bytes fails `in`, and leaves unspecified values in `out`.

#include <array>
#include <cstdint>
#include <span>

#include "base/bytes.h"
#include "model/value.h"

namespace millrace::codec {

// No span in this file may be longer. It lets the codecs work on the stack.
inline constexpr size_t kMaxColumnValues = 2048;

template <typename T>
using ColumnArray = std::array<T, kMaxColumnValues>;

void PutIntegerColumn(std::span<const int64_t> values, ByteBuffer& out);
void ReadIntegerColumn(ByteReader& in, std::span<int64_t> out);

// Some of the indexes of a column, strictly rising. Their number is stored with them.
void PutPositions(std::span<const int64_t> positions, ByteBuffer& out);
// Returns the part of `out` that it filled. Each position is below `limit`, even after a failure.
std::span<const int64_t> ReadPositions(ByteReader& in, size_t limit, ColumnArray<int64_t>& out);

void PutFloatColumn(std::span<const FloatBits> values, ByteBuffer& out);
void ReadFloatColumn(ByteReader& in, std::span<FloatBits> out);

// The same bits as signed integers, for a column of counts or of raw floats.
inline std::span<const int64_t> AsSigned(std::span<const uint64_t> values) {
  return {reinterpret_cast<const int64_t*>(values.data()), values.size()};
}
inline std::span<int64_t> AsWritableSigned(std::span<uint64_t> values) {
  return {reinterpret_cast<int64_t*>(values.data()), values.size()};
}

}  // namespace millrace::codec
