#include "arrow/convert/export.h"

#include <algorithm>

#include "arrow/convert/table_builder.h"
#include "arrow/ipc/ipc_writer.h"
#include "base/text.h"

namespace millrace::arrow {
namespace {

// The schema comes first in the output and depends on every series, so there are two passes.
class ArrowExport {
 public:
  ArrowExport(const storage::ExportJob& job, ByteSink& out, IpcForm form)
      : job_(job),
        iter_(job.series.NewIterator()),
        writer_(out, form),
        reservation_(job.context.memory) {}

  absl::Status Run(const ArrowNotes& notes) {
    for (size_t i = 0; i < job_.series.size(); ++i) MR_TRY(ReadSampleTypes(i));
    MR_TRY(reservation_.GrowTo(table_.dictionary_bytes()));
    extras_ = table_.extras();
    batch_rows_ = std::min(kBatchRows, kBatchCells / (table_.label_columns() + 1));
    table_.Describe();
    ArrowField schema = table_.schema();
    schema.notes = notes;
    // An export of nothing can be imported too. A query's result may have rows but no label.
    if (std::find(has_samples_.begin(), has_samples_.end(), true) == has_samples_.end()) {
      schema.children.push_back({std::string(kMetricNameLabel), {ArrowKind::kUtf8, 4}});
    }
    MR_TRY(writer_.Start(schema, table_.batch()));
    for (size_t i = 0; i < job_.series.size(); ++i) {
      if (has_samples_[i]) MR_TRY(WriteSeries(i));
    }
    if (table_.rows() != 0) MR_TRY(WriteBatch());
    return writer_.Finish();
  }

 private:
  // A batch fits the processor's cache, and has few label columns that are not all null.
  static constexpr size_t kBatchRows = 32 << 10;
  static constexpr size_t kBatchCells = 8 << 20;
  static constexpr size_t kBatchHistogramBytes = 4 << 20;
  static constexpr size_t kSeriesPerCheck = 1024;
  static constexpr size_t kMaxLabels = kMaxIpcFields - 64;

  absl::Status ReadSampleTypes(size_t index) {
    if (index % kSeriesPerCheck == 0) {
      MR_TRY(job_.context.Check());
      MR_TRY(reservation_.GrowTo(table_.dictionary_bytes()));
    }
    MR_TRY(iter_->Seek(index));
    MR_ASSIGN(const storage::SampleTypes kinds, iter_->ReadSampleTypes());
    has_samples_.push_back(kinds.any);
    if (!kinds.any) return absl::OkStatus();
    table_.Include({.start_times = kinds.start_times, .histograms = kinds.histograms});
    const absl::Status added = table_.StartSeries(iter_->labels());
    return added.ok() ? added : Annotate(added, FormatLabels(iter_->labels()));
  }

  absl::Status WriteSeries(size_t index) {
    MR_TRY(iter_->Seek(index));
    MR_TRY(table_.StartSeries(iter_->labels()));
    while (true) {
      MR_ASSIGN(storage::SampleBatchView samples, iter_->Next());
      if (samples.empty()) return absl::OkStatus();
      while (!samples.empty()) {
        const size_t count = std::min(samples.size(), batch_rows_ - table_.rows());
        table_.Add(samples.Slice(0, count));
        samples = samples.Slice(count, samples.size() - count);
        if (table_.rows() == batch_rows_ || table_.histogram_bytes() >= kBatchHistogramBytes) {
          MR_TRY(WriteBatch());
        }
      }
    }
  }

  absl::Status WriteBatch() {
    MR_TRY(job_.context.Check());
    if (table_.extras() != extras_) {
      return absl::UnavailableError(
          "the first histogram or start timestamp was written during the export; try again");
    }
    table_.Describe();
    MR_TRY(writer_.Write(table_.batch()));
    table_.ClearRows();
    return absl::OkStatus();
  }

  const storage::ExportJob& job_;
  const std::unique_ptr<storage::SeriesIterator> iter_;
  IpcWriter writer_;
  MemoryReservation reservation_;
  TableBuilder table_{kMaxLabels};
  TableBuilder::Extras extras_;  // Those of the schema.
  std::vector<bool> has_samples_;
  size_t batch_rows_ = 0;
};

}  // namespace

absl::Status WriteArrowStream(const storage::ExportJob& job, ByteSink& out) {
  return WriteArrow(job, IpcForm::kStream, {}, out);
}

absl::Status WriteArrowFile(const storage::ExportJob& job, ByteSink& out) {
  return WriteArrow(job, IpcForm::kFile, {}, out);
}

absl::Status WriteArrow(const storage::ExportJob& job, IpcForm form, const ArrowNotes& notes,
                        ByteSink& out) {
  return ArrowExport(job, out, form).Run(notes);
}

}  // namespace millrace::arrow
