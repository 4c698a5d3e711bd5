#pragma once

#include <span>
#include <vector>

#include "block/chunk_format.h"
#include "block/page.h"
#include "block/timeline_writer.h"
#include "storage/read.h"

namespace millrace::block {

// Cuts the samples and exemplars of one series after another into the chunks of the data stream.
class ChunkWriter {
 public:
  // `pages` must outlive the writer.
  explicit ChunkWriter(PageWriter& pages);

  // The size of the data stream so far, without the samples that are still buffered.
  uint64_t size() const { return data_.size(); }

  size_t table_bytes() const { return timelines_.table_bytes(); }

  // The samples must be later than the series' earlier ones. Histograms must pass HasSoundSpans().
  absl::Status AddSamples(const storage::SampleBatchView& samples);
  // Writes the buffered samples. No more may be added to this series.
  absl::Status EndSamples();
  // Takes all exemplars of the series, sorted.
  absl::Status WriteExemplars(std::span<const Exemplar> exemplars);

  absl::StatusOr<PageTable> FinishData() { return data_.Finish(); }
  absl::StatusOr<PageTable> FinishTimelines() { return timelines_.Finish(); }

 private:
  absl::Status AddFloats(const storage::SampleBatchView& samples);
  absl::Status AddHistogram(const storage::SampleBatchView& sample);
  void HoldTimes(const storage::SampleBatchView& samples);
  absl::Status WriteFullChunks();
  // Writes the first `count` samples that are held, if that is not zero.
  absl::Status WriteHeld(size_t count, bool is_last);
  absl::Status WriteBody(TimeRange range, bool is_last);

  PageTableWriter data_;
  TimelineWriter timelines_;

  // The buffered samples: all floats, or all histograms of one type.
  Buffer<Timestamp> times_;
  Buffer<Timestamp> start_times_;  // Empty if none has one.
  Buffer<FloatBits> values_;
  std::vector<Histogram> histograms_;  // As many as `times_` are in use; the rest await reuse.
  size_t histogram_weight_ = 0;

  ByteBuffer body_;
  ByteBuffer record_;
};

}  // namespace millrace::block
