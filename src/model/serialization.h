#pragma once

// Compact byte forms of the model's types, for batches, the log, the head and blocks. They are part
// of the disk formats: see docs/formats/packing.md. A reader that meets bad bytes fails `in`.

#include <vector>

#include "base/bytes.h"
#include "model/histogram.h"
#include "model/labels.h"
#include "model/metadata.h"

namespace millrace::inline model {

void PackLabels(LabelsView labels, ByteBuffer& out);
// Replaces `out` with views of the reader's bytes.
void UnpackLabels(ByteReader& in, std::vector<LabelView>& out);
// For labels from a file: also fails `in` unless they are canonical and UTF-8.
void UnpackCanonicalLabels(ByteReader& in, std::vector<LabelView>& out);

void PackMetadata(const MetadataView& metadata, ByteBuffer& out);
MetricMetadata UnpackMetadata(ByteReader& in);

// With `previous`, and where the layout is the same, only the changes are written.
void PackHistogram(const Histogram& histogram, const Histogram* previous, ByteBuffer& out);
// `histogram` must hold the `previous` that was packed against, if there was one.
void UnpackHistogram(ByteReader& in, Histogram& histogram);

}  // namespace millrace::inline model
