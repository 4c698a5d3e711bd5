#pragma once

// Lossless encodings for short columns of numbers. docs/formats/columns.md specifies the bytes.
//
// A column starts with a tag that names its encoding, and an encoding may contain further columns.
// The writer picks the encodings from a sample of the values. For example:
//
//   timestamps   1000, 16000, 31000, 46000   delta from 1000, then the constant 15000
//   floats       0.25, 0.31, 0.27, 0.42      decimal with 2 places, then integers 25, 31, 27, 42
//
// A column does not store its length, and an empty one takes no bytes. On malformed bytes a reader
// calls in.Fail(), and leaves unspecified values in `out`.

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

// Writes a strictly increasing list of indexes into a column, with its length.
void PutPositions(std::span<const int64_t> positions, ByteBuffer& out);
// Returns the part of `out` that it filled. Each position is below `limit`, even after a failure.
std::span<const int64_t> ReadPositions(ByteReader& in, size_t limit, ColumnArray<int64_t>& out);

void PutFloatColumn(std::span<const FloatBits> values, ByteBuffer& out);
void ReadFloatColumn(ByteReader& in, std::span<FloatBits> out);

// Each reads at least the first `wanted` values of a column that would fill `out`, which is quicker
// than reading all. Unless that is all, the rest is not checked, and `in` is left inside it.
void ReadFirstIntegers(ByteReader& in, size_t wanted, std::span<int64_t> out);
void ReadFirstFloats(ByteReader& in, size_t wanted, std::span<FloatBits> out);

// The same bits as signed integers, for a column of counts or of raw floats.
inline std::span<const int64_t> AsSigned(std::span<const uint64_t> values) {
  return {reinterpret_cast<const int64_t*>(values.data()), values.size()};
}
inline std::span<int64_t> AsWritableSigned(std::span<uint64_t> values) {
  return {reinterpret_cast<int64_t*>(values.data()), values.size()};
}

}  // namespace millrace::codec
