#pragma once

// Native histograms, as one integer or float column for each field and each bucket. The rules of
// codec/column/column.h hold here too.

#include <span>

#include "base/bytes.h"
#include "model/histogram.h"

namespace millrace::codec {

// A column of two histograms or more weighs at most this, which bounds the memory to decode it.
inline constexpr size_t kMaxHistogramColumnWeight = 1 << 17;

// Its buckets, spans and custom bounds together.
size_t HistogramWeight(const Histogram& histogram);

// Whether its spans rise and cover its counts exactly, as those of a valid histogram do.
bool HasSoundSpans(const Histogram& histogram);

// All have sound spans, and the same `is_float`.
void PutHistogramColumn(std::span<const Histogram> histograms, ByteBuffer& out);
void ReadHistogramColumn(ByteReader& in, std::span<Histogram> out);

}  // namespace millrace::codec
