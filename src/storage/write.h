#pragma once

// The write interface: one batch type carries every write, from any protocol.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/functional/function_ref.h>

#include "base/buffer.h"
#include "base/fingerprint.h"
#include "base/status.h"
#include "model/histogram.h"
#include "model/labels.h"
#include "model/metadata.h"
#include "model/time.h"
#include "model/value.h"

namespace millrace::storage {

// Samples in the order sent, a row each, and their exemplars. Of two rows with one series and
// time, the later wins. Owns its data, and keeps its memory when cleared.
struct SampleRows {
  // A part of `bytes`.
  struct Extent {
    uint32_t offset;
    uint32_t size;
  };
  struct HistogramRow {
    uint32_t row;
    Extent packed;  // See model/serialization.h.
  };
  struct ExemplarRow {
    uint32_t series;
    Timestamp time;
    FloatBits value;
    Extent packed_labels;
  };

  Buffer<uint32_t> series;
  Buffer<Timestamp> times;
  Buffer<FloatBits> values;  // Zero in a histogram's row.
  // May be shorter than the other columns: the rows past its end have no start timestamp.
  Buffer<Timestamp> start_times;
  Buffer<HistogramRow> histograms;  // By ascending row.
  Buffer<ExemplarRow> exemplars;
  ByteBuffer bytes;

  size_t size() const { return series.size(); }
  std::string_view at(Extent extent) const { return {bytes.data() + extent.offset, extent.size}; }
  Timestamp start_time(size_t row) const {
    return row < start_times.size() ? start_times[row] : kNoStartTime;
  }

  void AddFloat(uint32_t series_number, Timestamp time, FloatBits value,
                Timestamp start = kNoStartTime) {
    if (start != kNoStartTime) {
      start_times.resize(size(), kNoStartTime);
      start_times.push_back(start);
    }
    series.push_back(series_number);
    times.push_back(time);
    values.push_back(value);
  }
  // `histogram` has passed NormalizeHistogram().
  void AddHistogram(uint32_t series_number, Timestamp time, const Histogram& histogram,
                    Timestamp start = kNoStartTime);
  // `labels` are canonical.
  void AddExemplar(uint32_t series_number, Timestamp time, FloatBits value, LabelsView labels);

  // Keeps, in order, the samples and exemplars for which `keep` returns true.
  void Filter(absl::FunctionRef<bool(uint32_t series_number, Timestamp time)> keep);
  void Clear();
  size_t capacity_bytes() const;
};

// Gives the labels of a batch's series on demand, so that a known series' are never parsed.
class LabelSource {
 public:
  virtual ~LabelSource() = default;
  // Replaces `out` with the labels as sent, valid as long as the batch. InvalidArgument means that
  // the request is malformed, and none of it is stored. Any other error rejects only this series.
  virtual absl::Status ReadLabels(uint32_t series_number, std::vector<LabelView>& out) const = 0;
};

// The forms in which labels are fingerprinted. Equal bytes in different forms are not one series.
enum KeyDomain : uint32_t { kPackedLabelsKey, kRemoteWrite1Key, kRemoteWrite2Key, kSymbolKey };

// kExpired is outside the retention, and kTooOld only outside the window for late samples.
enum class RejectionCause : uint8_t {
  kLabels,
  kMalformed,
  kTooOld,
  kTooNew,
  kSeriesLimit,
  kExpired
};
inline constexpr size_t kRejectionCauseCount = 6;

struct Rejection {
  // A series number of the batch, and a time unless the whole series was rejected.
  struct Subject {
    uint32_t series;
    std::optional<Timestamp> time;
  };

  Subject subject;
  std::string message;
  RejectionCause cause;
};

// What was left out of a write, and why. The rest is stored.
class Rejections {
 public:
  // Counts a rejection. `describe` names the series and the cause. It is called only for the first
  // few rejections, and for the first of each cause. An Appender passes `subject`, from which an
  // import finds the input line.
  void Add(RejectionCause cause, absl::FunctionRef<std::string()> describe,
           Rejection::Subject subject = {});

  size_t total() const { return total_; }
  size_t count(RejectionCause cause) const { return counts_[static_cast<size_t>(cause)]; }
  const std::vector<Rejection>& first_few() const { return first_few_; }
  // A line for each of the first few, then a count of the others.
  std::string Describe() const;

 private:
  size_t total_ = 0;
  std::array<size_t, kRejectionCauseCount> counts_ = {};
  std::vector<Rejection> first_few_;
};

// The start of a series' labels, short enough for a rejection's message.
std::string DescribeSeries(const LabelSource& labels, uint32_t series_number);

struct WriteBatch {
  // A key for each series number. Equal keys mean equal labels; one series may have many keys.
  Buffer<Fingerprint> keys;
  const LabelSource* labels = nullptr;
  SampleRows rows;
  std::vector<MetadataView> metadata;  // Valid UTF-8.
  Rejections rejections;               // Those that the decoder found.
  bool is_backfill = false;            // Its series do not count as active.

  void Clear();
};

struct WriteResult {
  // On an error nothing was acknowledged, and the counts are zero. InvalidArgument is a broken
  // request; after any other the whole batch can be sent again.
  absl::Status status;
  size_t floats = 0;
  size_t histograms = 0;
  size_t exemplars = 0;
  size_t dropped = 0;  // Samples that a drop rule discarded. They are in the counts above.
  size_t late = 0;     // Samples that came after a newer one of their series.
  Rejections rejections;
};

// Thread-safe.
class Appender {
 public:
  using Done = absl::AnyInvocable<void(WriteResult)>;

  virtual ~Appender() = default;

  // Applies the write rules and stores what passes. Never waits for the disk: `done` is called
  // once, on any thread and perhaps before this returns, when the batch is durable and visible or
  // has failed. It must not block. The batch, and all that it borrows, is free for reuse when this
  // returns. Of its contents only `rows` may then be read, from which the database has removed the
  // samples that it rejected or dropped.
  virtual void Write(WriteBatch& batch, Done done) = 0;
};

}  // namespace millrace::storage
