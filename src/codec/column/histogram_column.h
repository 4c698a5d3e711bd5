#pragma once

// Stores native histograms with one integer or float column for each field and each bucket, because
// a bucket changes little from one scrape to the next. For example, three histograms with the
// buckets (4, 9), (4, 11) and (5, 12) give the columns 4, 4, 5 and 9, 11, 12. The rules of
// codec/column/column.h apply here too.

#include <span>

#include "base/bytes.h"
#include "model/histogram.h"

namespace millrace::codec {

// The maximum total HistogramWeight() of a column of two or more histograms. It bounds the memory
// that decoding needs.
inline constexpr size_t kMaxHistogramColumnWeight = 1 << 17;

// The total number of its buckets, spans and custom bounds.
size_t HistogramWeight(const Histogram& histogram);

// Whether its spans rise and cover its counts exactly, as those of a valid histogram do.
bool HasSoundSpans(const Histogram& histogram);

// All have sound spans, and the same `is_float`.
void PutHistogramColumn(std::span<const Histogram> histograms, ByteBuffer& out);
void ReadHistogramColumn(ByteReader& in, std::span<Histogram> out);

}  // namespace millrace::codec
