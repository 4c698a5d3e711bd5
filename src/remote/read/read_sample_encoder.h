#pragma once

#include <string>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "remote/read/read_snappy.h"
#include "storage/read.h"

namespace millrace::remote {

// Writes series as the fields of a QueryResult, directly in snappy's compressed form. It never
// builds the uncompressed protobuf or searches for matches, because it knows what repeats: a sample
// repeats most of the previous sample, labels repeat most of the previous labels, and a constant
// series often repeats all samples of another from the same target.
//
// For example, a sample with an unchanged value is one copy from the previous sample, followed by a
// literal with the two or three bytes of the timestamp that changed.
class SampleEncoder {
 public:
  // `piece` must be empty, and outlive the encoder.
  explicit SampleEncoder(SnappyPiece& piece) : piece_(piece) {}

  void BeginSeries(LabelsView labels);
  void Append(const storage::SampleBatchView& batch);
  void EndSeries();

 private:
  // A batch of one value that the piece already holds.
  struct Constant {
    size_t first_time = 0;  // An index into constant_times_.
    size_t count = 0;
    size_t raw_start = 0;
    size_t raw_size = 0;
  };

  void PutLabels(LabelsView labels);
  void PutConstant(const storage::SampleBatchView& batch);
  void PutHistograms(const storage::SampleBatchView& batch);

  SnappyPiece& piece_;
  size_t length_at_ = 0;     // Where the series' length goes among the elements.
  size_t series_start_ = 0;  // Where its labels start, once decoded.
  ByteBuffer labels_;
  ByteBuffer earlier_labels_;
  absl::flat_hash_map<std::pair<Timestamp, FloatBits>, Constant> constants_;  // By first sample.
  Buffer<Timestamp> constant_times_;
  std::string histograms_;
};

}  // namespace millrace::remote
