#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>

#include "block/series_encoder.h"
#include "db/compaction/span_layout.h"
#include "storage/read.h"

namespace millrace::db {

// Estimates the memory of a block's writer from what it will be given. It errs on the high side: it
// assumes that no two series share a label.
class BlockEstimate {
 public:
  void AddSeries(LabelsView labels) {
    bytes_ += kBytesPerSeries;
    for (const LabelView& label : labels)
      bytes_ += kBytesPerLabel + label.name.size() + label.value.size();
  }
  void AddSamples(const storage::SampleBatchView& samples) {
    bytes_ += kBytesPerTime * samples.size();
    has_large_chunks_ |= !samples.histograms.empty();
  }
  void AddExemplars() { has_large_chunks_ = true; }
  void Add(const BlockEstimate& more) {
    bytes_ += more.bytes_;
    has_large_chunks_ |= more.has_large_chunks_;
  }

  uint64_t bytes() const { return bytes_ + (has_large_chunks_ ? kLargeBufferBytes : kBufferBytes); }

 private:
  static constexpr uint64_t kBufferBytes = 256 << 10;
  static constexpr uint64_t kLargeBufferBytes = 2 << 20;
  static constexpr uint64_t kBytesPerSeries = 128;
  static constexpr uint64_t kBytesPerLabel = 128;
  static constexpr uint64_t kBytesPerTime = 4;  // In the tables of shared timestamps.

  uint64_t bytes_ = 0;
  bool has_large_chunks_ = false;
};

// Whole spans that are written together: see partition_writer.cc.
struct WritePass {
  bool is_first() const { return range.min == first_start; }

  TimeRange range;
  Timestamp first_start;  // That of the first pass, which takes all that is later.
};

// A series that is being copied, or has data left for a later pass.
struct SeriesProgress {
  static constexpr Timestamp kNothingLeft = kMaxTime;

  size_t series;
  Timestamp left_from = kNothingLeft;
};

// One thread's share of a pass. It reads series, and holds them encoded, by span, until its owner
// takes them. It touches no output file.
class SeriesCopier {
 public:
  // What is held for one span: records if the pass writes it, and else an estimate.
  struct Part {
    Timestamp start = 0;
    block::EncodedSeries encoded;
    BlockEstimate estimate;
    size_t last_series = SIZE_MAX;
    bool is_listed = false;
  };

  // `series` must outlive the copier.
  SeriesCopier(const storage::SeriesSet& series, SpanLayout layout, WritePass pass)
      : iter_(series.NewIterator()),
        stored_(dynamic_cast<storage::StoredFloatsIterator*>(iter_.get())),
        layout_(std::move(layout)),
        pass_(pass) {}

  void StartRun(uint32_t number) { encoder_.StartRun(number); }
  // Calls `between_batches` often. It may take the parts, and an error of it ends the copy.
  absl::Status Copy(SeriesProgress& progress, absl::FunctionRef<absl::Status()> between_batches);

  // Gives the parts that have changed, in the order in which they did, and then empties them.
  absl::Status TakeParts(absl::FunctionRef<absl::Status(Part&)> take);
  size_t held_bytes() const { return held_bytes_; }

  // Whether it has done enough work since the last ResetWork() to let other work run.
  bool is_due_to_pause() const { return work_ >= kWorkBetweenPauses; }
  void ResetWork() { work_ = 0; }
  size_t memory_bytes() const { return encoder_.memory_bytes(); }

 private:
  // Work is counted in samples.
  static constexpr size_t kWorkBetweenPauses = 1 << 20;
  static constexpr size_t kWorkOfASeries = kWorkBetweenPauses / 256;

  absl::Status CopySamples(SeriesProgress& progress,
                           absl::FunctionRef<absl::Status()> between_batches);
  absl::Status CopyExemplars(SeriesProgress& progress);
  // Starts the series in the part, unless it is there already.
  Part& PartFor(TimeRange span, size_t series);
  void List(Part& part);
  // Calls encode(part.encoded), counts what that adds, and names the series in an error.
  template <typename Encode>
  absl::Status EncodeInto(Part& part, Encode encode);
  absl::Status EndSamples();
  // Notes data at `time`, which this pass does not write.
  void Leave(Timestamp time, SeriesProgress& progress) const;

  const std::unique_ptr<storage::SeriesIterator> iter_;
  storage::StoredFloatsIterator* const stored_;  // The same, or null.
  const SpanLayout layout_;                      // A copy, since it has a cache.
  const WritePass pass_;
  block::SeriesEncoder encoder_;
  std::map<Timestamp, Part> parts_;
  std::vector<Part*> changed_;
  Part* open_ = nullptr;  // That of the samples in the encoder.
  size_t held_bytes_ = 0;
  size_t work_ = kWorkBetweenPauses;
  std::vector<Exemplar> exemplars_;
};

}  // namespace millrace::db
