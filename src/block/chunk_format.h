#pragma once

// A chunk is up to kMaxColumnValues samples or exemplars of one series. Its first byte says what it
// holds, and how.

#include <cstdint>
#include <span>

#include "base/bytes.h"
#include "codec/column/column.h"
#include "codec/column/decoding_kernels.h"
#include "codec/column/time_column.h"
#include "model/time.h"

namespace millrace::block {

enum class ChunkContent : uint8_t { kFloats = 0, kHistograms = 1, kExemplars = 2 };

// How a chunk stores its timestamps: in its own column, or as all, a slice or a subset of a
// timeline. A timeline is a column of timestamps that chunks share.
enum class TimesForm : uint8_t { kOwn = 0, kTimeline = 1, kSlice = 2, kSubset = 3 };

enum class StartTimesForm : uint8_t { kNone = 0, kAbsolute = 1, kSincePreviousSample = 2 };

struct ChunkTag {
  static ChunkTag FromByte(uint8_t byte) {
    return {static_cast<ChunkContent>(byte & 7), static_cast<TimesForm>(byte >> 3 & 7),
            static_cast<StartTimesForm>(byte >> 6)};
  }
  uint8_t ToByte() const {
    return static_cast<uint8_t>(content) | static_cast<uint8_t>(times) << 3 |
           static_cast<uint8_t>(start_times) << 6;
  }

  ChunkContent content;
  TimesForm times = TimesForm::kOwn;
  StartTimesForm start_times = StartTimesForm::kNone;
};

// A count and a column: the form of a timeline, and of a chunk's own times.
inline void PutTimes(std::span<const Timestamp> times, ByteBuffer& out) {
  PutVarint(out, times.size());
  codec::PutTimeColumn(times, out);
}

inline void ReadTimes(ByteReader& in, Buffer<Timestamp>& out) {
  const uint64_t count = in.Varint();
  if (count == 0 || count > codec::kMaxColumnValues) return in.Fail();
  out.resize(count);
  codec::ReadIntegerColumn(in, out);
}

// Unlike exemplars, no two samples share a time.
inline void ReadSampleTimes(ByteReader& in, Buffer<Timestamp>& out) {
  ReadTimes(in, out);
  if (in.ok() && !codec::RisesStrictly(out)) in.Fail();
}

}  // namespace millrace::block
