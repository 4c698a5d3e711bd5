#pragma once

// What the writers of text formats share.

#include <memory>
#include <string_view>

#include "base/buffer.h"
#include "storage/transfer/export.h"

namespace millrace::formats {

// Reads the samples of an export that a text format can hold: floats that pass HasSpelling(), have
// no start timestamp and lie in `times`. Any other sample is an error, or is left out if the export
// is lossy.
class TextSampleIterator {
 public:
  TextSampleIterator(const storage::ExportJob& job, std::string_view format, TimeRange times = {})
      : job_(job), format_(format), times_(times), iter_(job.series.NewIterator()) {}

  absl::Status Seek(size_t index) { return iter_->Seek(index); }
  LabelsView labels() const { return iter_->labels(); }
  // The next times and values of the series; empty at its end.
  absl::StatusOr<storage::SampleBatchView> Next();

 private:
  // What the format cannot hold of sample `i`, in words. Empty if it can hold the sample.
  std::string_view UnsupportedPart(const storage::SampleBatchView& batch, size_t i) const;
  absl::Status UnsupportedError(const storage::SampleBatchView& batch, size_t i) const;
  storage::SampleBatchView KeepWhatFits(const storage::SampleBatchView& batch);

  const storage::ExportJob& job_;
  const std::string_view format_;
  const TimeRange times_;
  const std::unique_ptr<storage::SeriesIterator> iter_;
  Buffer<Timestamp> kept_times_;
  Buffer<FloatBits> kept_values_;
};

// Buffers lines, and writes them to the sink in large blocks.
class TextOutput {
 public:
  static constexpr size_t kMaxPointChars = 64;
  // Writes the end of a sample's line, and returns where that ends.
  using PutPoint = char* (*)(Timestamp time, FloatBits value, char* out);

  explicit TextOutput(ByteSink& out) : out_(out) {}

  void Add(std::string_view text) { buffer_.append(text); }
  // Writes a line for each remaining sample of the iterator's series. Each begins with `start`.
  absl::Status AddSamples(TextSampleIterator& iter, std::string_view start, PutPoint put_point);
  absl::Status Flush();

 private:
  ByteSink& out_;
  ByteBuffer buffer_;
};

}  // namespace millrace::formats
