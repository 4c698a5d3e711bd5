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
#include "storage/transfer/import_report.h"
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

struct ImporterOptions {
  size_t batch_rows = 64 << 10;
  size_t batch_bytes = 2 << 20;  // Of labels, histograms and metadata.
  size_t batches_in_flight = 3;
  // Called when the Appender asks to try again, with the number of tries that failed in a row.
  // Waits, and returns whether to try once more. If empty, the first such answer ends the import.
  std::function<bool(int failures)> wait_to_retry;
  // If set, Finish() corrects the report by it. It must outlive the importer.
  SampleLedger* ledger = nullptr;
  ImportReport* total = nullptr;  // If set, Finish() adds the counts to it before that correction.
  bool allows_overwrites = false;
  // If set, it is shown each batch that the Appender has answered. Its error ends the import.
  std::function<absl::Status(const WriteBatch& series, const SampleRows& rows)> observe;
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
  void Warn(std::string warning) { report_.Warn(std::move(warning)); }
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

  Appender& appender_;
  const ImporterOptions options_;
  std::unique_ptr<Batch> open_;
  std::deque<std::unique_ptr<Batch>> in_flight_;
  std::unique_ptr<Batch> spare_;
  WriteBatch outgoing_;
  std::vector<LabelView> relabeled_;
  absl::Status status_;
  ImportReport report_;
};

// A format's reader. It rejects a bad row and goes on. An error means that the rest of the input
// cannot be read: InvalidArgument with the place and cause, or the error of `in` or of Flush().
using ImportReader = absl::Status (*)(ByteSource& in, const ImportOptions& options,
                                      Importer& importer);

}  // namespace millrace::storage
