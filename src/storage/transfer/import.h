#pragma once

// What all import formats share: their options, and the path from parsed rows into an Appender.

#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/time/time.h>

#include "base/byte_stream.h"
#include "base/memory_budget.h"
#include "storage/batch_builder.h"
#include "storage/transfer/sample_ledger.h"
#include "storage/write.h"

namespace millrace::storage {

enum class EpochUnit : uint8_t { kSeconds, kMilliseconds, kMicroseconds, kNanoseconds };
enum class DateOrder : uint8_t { kDayFirst, kMonthFirst, kYearFirst };

// Each is set by the request parameter of the same name. Empty means that none was given.
struct ImportOptions {
  std::string metric;  // For rows that have no __name__.
  std::string time_column;
  std::string value_column;
  std::optional<EpochUnit> time_unit;       // Of times that are plain numbers.
  bool times_are_spreadsheet_days = false;  // time_unit=days, for CSV.
  std::optional<DateOrder> date_order;
  std::optional<char> decimal;  // '.' or ','.
  std::string charset;          // A name that iconv knows. By default UTF-8.
  bool strict = false;          // Hold OpenMetrics to every rule, and CSV to its last line end.
  Timestamp default_time = 0;   // For a sample without a time: the time of the request.
  // Where to spool input that can only be read once it is complete. If empty, the system's
  // temporary directory.
  std::string spool_dir;
  // The budget for a long line, a large frame or a decompressed batch. Null means no limit.
  MemoryBudget* memory = nullptr;
  std::optional<absl::TimeZone> time_zone;  // Of times that have none. By default UTC.
  // Each is set by a repeated parameter: label_column, reading_column and skip_column.
  std::vector<std::string> label_columns;
  std::vector<std::string> reading_columns;
  std::vector<std::string> skipped_columns;
};

struct ImportReport {
  static constexpr size_t kMaxProblems = 100;
  // There may be much expired history. This limit leaves room in the list for other problems.
  static constexpr size_t kMaxExpiredProblems = 10;

  struct Problem {
    uint64_t place;  // A line or a row of the input, counted from 1.
    std::string message;
    bool is_expired = false;
  };

  // Stored, and durable.
  uint64_t floats = 0;
  uint64_t histograms = 0;
  uint64_t exemplars = 0;
  uint64_t metadata = 0;
  uint64_t dropped = 0;  // Samples in the counts above that a drop rule discarded.
  // Rows without a time or a value. They hold no sample, so they are not errors.
  uint64_t skipped = 0;
  // Samples, exemplars and unreadable lines that were left out.
  uint64_t refused = 0;
  uint64_t expired = 0;      // Those of them that are outside the retention.
  uint64_t overwritten = 0;  // Those of them that a later row replaced with another value.
  // Samples in the counts above that the store no longer holds: they expired during the import, or
  // a later row has their series and time. They are also in `refused` or `repeated`.
  uint64_t superseded = 0;
  uint64_t repeated = 0;  // The later row has the same value, or may overwrite. It is no error.
  // Some of the first rejections, by ascending place.
  std::vector<Problem> problems;
  // About input that is valid, but may not be what the user meant.
  std::vector<std::string> warnings;
  // Rows that were rejected before they reached the Appender.
  Rejections unreadable;

  uint64_t held() const { return floats + histograms - dropped - superseded; }
};

struct ImporterOptions {
  size_t batch_rows = 64 << 10;
  size_t batch_bytes = 2 << 20;  // Of labels, histograms and metadata.
  size_t batches_in_flight = 3;
  // Called when the Appender asks to try again, with the number of tries that failed in a row.
  // Waits, and returns whether to try once more. If empty, the first such answer ends the import.
  std::function<bool(int failures)> wait_to_retry;
  // If set, Finish() corrects the report by it. It must outlive the importer.
  SampleLedger* ledger = nullptr;
  bool allows_overwrites = false;
  std::string_view place = "line";  // What places count, for messages.
  // Gives a series other labels. Its error ends the import.
  std::function<absl::Status(LabelsView labels, std::vector<LabelView>& out)> relabel;
};

// Gathers rows into batches of bounded size, and keeps a few of them in flight. The Appender gets
// the rows in the order added, also after a retry, so the later of two with one series and time
// wins. For one thread, which it blocks. A reader's loop:
//
//   if (importer.is_full()) MR_TRY(importer.Flush());
//   importer.AddFloat(line, importer.AddSeries(labels), time, value);
//
// `place` is the line or row that a rejection will name.
class Importer {
 public:
  // `appender` must outlive the importer.
  explicit Importer(Appender& appender, ImporterOptions options = {});
  // Waits for the batches in flight.
  ~Importer();

  // Returns a series number that is valid until Flush(). Copies the labels, which need not be
  // canonical or valid: the Appender validates them. One series may be added many times.
  uint32_t AddSeries(LabelsView labels);

  void AddFloat(uint64_t place, uint32_t series, Timestamp time, FloatBits value,
                Timestamp start = kNoStartTime) {
    open_->rows.AddFloat(series, time, value, start);
    open_->places.push_back(place);
  }
  // Normalizes `histogram`, and rejects it if it is not valid.
  void AddHistogram(uint64_t place, uint32_t series, Timestamp time, Histogram& histogram,
                    Timestamp start = kNoStartTime);
  // Makes `labels` canonical, and rejects the exemplar if they are not valid.
  void AddExemplar(uint64_t place, uint32_t series, Timestamp time, FloatBits value,
                   std::vector<LabelView>& labels);
  // Refuses text that is not UTF-8.
  void AddMetadata(uint64_t place, MetadataView metadata);

  // For a reader that fills whole columns. Each row that it adds needs a place too.
  SampleRows& rows() { return open_->rows; }
  Buffer<uint64_t>& places() { return open_->places; }

  // Counts a row that the reader left out. Only the first few are asked to describe the cause.
  void Refuse(uint64_t place, absl::FunctionRef<std::string()> describe);
  // Keeps the first few different warnings.
  void Warn(std::string warning);
  void Skip(uint64_t count = 1) { report_.skipped += count; }

  // The bound is soft: a reader may add more before it flushes.
  bool is_full() const {
    return open_->rows.size() + open_->rows.exemplars.size() >= options_.batch_rows ||
           open_->text_bytes + open_->rows.bytes.size() >= options_.batch_bytes;
  }
  // Sends the open batch and starts another. The Appender's error ends the import: later calls
  // return it too.
  absl::Status Flush();
  // Flushes, and waits until all is stored. The owner calls it, also after a reader's error.
  absl::Status Finish();

  // Complete after Finish().
  const ImportReport& report() const { return report_; }

 private:
  // Kept unchanged for retries until the Appender has replied. The Appender gets a copy of the
  // rows.
  struct Batch {
    BatchBuilder series;
    SampleRows rows;
    Buffer<uint64_t> places;
    Buffer<uint64_t> exemplar_places;
    std::vector<MetricMetadata> metadata;
    size_t text_bytes = 0;
    std::shared_future<WriteResult> reply;

    uint64_t PlaceOf(const Rejection& rejection) const;
    void Clear();
  };

  void Send(Batch& batch);
  void RetireOldest();
  void Count(const Batch& batch, const WriteResult& result);
  void Audit();
  void AddProblem(uint64_t place, absl::FunctionRef<std::string()> describe,
                  bool is_expired = false);

  Appender& appender_;
  const ImporterOptions options_;
  std::unique_ptr<Batch> open_;
  std::deque<std::unique_ptr<Batch>> in_flight_;
  std::unique_ptr<Batch> spare_;
  WriteBatch outgoing_;
  std::vector<LabelView> relabeled_;
  uint64_t expired_in_ledger_ = 0;  // Rejected as expired, in batches that the ledger has.
  absl::Status status_;
  ImportReport report_;
};

// A format's reader. It rejects a bad row and goes on. An error means that the rest of the input
// cannot be read: InvalidArgument with the place and cause, or the error of `in` or of Flush().
using ImportReader = absl::Status (*)(ByteSource& in, const ImportOptions& options,
                                      Importer& importer);

}  // namespace millrace::storage
