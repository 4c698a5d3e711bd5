#pragma once

// Writing a block has two halves. A SeriesEncoder does the costly one, which needs no other series
// than a few neighbours, and so can run on many threads. It fills a buffer with records, and a
// BlockAssembler puts those into the file in the order of series.

#include <memory>
#include <span>
#include <vector>

#include "block/label_interner.h"
#include "block/series_records.h"
#include "block/summary/summarizer.h"
#include "block/timeline_writer.h"
#include "storage/stored_floats.h"

namespace millrace::block {

// Records for one block.
struct EncodedSeries {
  ByteBuffer records;
  // The block's, once it has been created. It only spares the work of encoding times.
  const TimelineWriter* timelines = nullptr;
  // The labels that the records' numbers stand for, and the block's numbers for those that it has
  // met. So the assembler looks up the text of few labels.
  const LabelInterner* labels = nullptr;
  Buffer<uint32_t> block_numbers;
  uint64_t trims = 0;  // Those of the encoder, for which `block_numbers` hold.
};

// Cuts the samples and exemplars of one series after another into chunks, and summarizes them. An
// error gives the cause, without the series' name.
class SeriesEncoder {
 public:
  // Series may be coded against earlier ones since the last call. The runs that go into one block
  // must have rising numbers.
  void StartRun(uint32_t number);

  void StartSeries(LabelsView labels, EncodedSeries& out);
  // Bounds the memory for labels. Only while no records wait for an assembler.
  void TrimLabels();

  // The samples must be later than the series' earlier ones, which went into the same `out`. If
  // they are the chunk `stored`, and that is long enough, they stay a chunk and keep their bytes.
  absl::Status AddSamples(const storage::SampleBatchView& samples, EncodedSeries& out,
                          const storage::StoredFloats& stored = {});
  // Gives the buffered samples and the summaries. Later samples are of another series or block.
  void EndSamples(EncodedSeries& out);
  // Takes all exemplars that the series has in one block, after EndSamples().
  absl::Status AddExemplars(std::span<const Exemplar> exemplars, EncodedSeries& out);

  size_t label_bytes() const { return labels_->bytes(); }
  size_t memory_bytes() const {
    return summarizer_.memory_bytes() + related_.memory_bytes() + label_bytes();
  }

 private:
  void AddFloats(const storage::SampleBatchView& samples, EncodedSeries& out);
  void AddHistogram(const storage::SampleBatchView& sample, EncodedSeries& out);
  void HoldTimes(const storage::SampleBatchView& samples);
  void PutFullChunks(EncodedSeries& out);
  // Takes the first `count` samples that are held, if that is not zero.
  void PutHeld(size_t count, bool is_last, EncodedSeries& out);
  ChunkTimes Describe(std::span<const Timestamp> times, const TimelineWriter* timelines);
  void PutHistograms(size_t count, ByteBuffer& out);

  std::unique_ptr<LabelInterner> labels_ = std::make_unique<LabelInterner>();
  uint64_t trims_ = 0;
  Buffer<uint32_t> row_;  // The labels of the last series.
  Summarizer summarizer_;
  codec::RelatedEncoder related_;
  uint64_t last_column_ = 0;
  TimeRange range_ = TimeRange::Empty();  // Of the series' samples so far.

  // The last chunk's times, which the next one often repeats.
  Buffer<Timestamp> last_times_;
  ChunkTimes last_description_;
  const TimelineWriter* last_timelines_ = nullptr;

  // The buffered samples: all floats, or all histograms of one type.
  Buffer<Timestamp> times_;
  Buffer<Timestamp> start_times_;  // Empty if none has one.
  Buffer<FloatBits> values_;
  std::vector<Histogram> histograms_;  // As many as `times_` are in use; the rest await reuse.
  size_t histogram_weight_ = 0;
  bool holds_stored_chunk_ = false;
  ByteBuffer stored_column_;  // Of that chunk, unless it must be encoded again.
};

}  // namespace millrace::block
