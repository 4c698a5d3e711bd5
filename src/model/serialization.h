#pragma once

// Serialization of labels, metadata and histograms, for write batches, the WAL, the head and
// blocks. It is part of the disk formats: see docs/formats/packing.md. On malformed bytes, the
// Unpack functions call in.Fail().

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

void PackHistogram(const Histogram& histogram, ByteBuffer& out);
void UnpackHistogram(ByteReader& in, Histogram& histogram);

}  // namespace millrace::inline model
