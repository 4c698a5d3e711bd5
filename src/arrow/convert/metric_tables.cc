#include "arrow/convert/metric_tables.h"

#include <algorithm>

#include "arrow/ipc/c_data.h"
#include "base/text.h"
#include "model/serialization.h"
#include "model/series_id.h"

namespace millrace::arrow {
namespace {

// A table's memory is rows times columns, so the number of columns is limited.
constexpr size_t kMaxMetricLabels = 1024;

}  // namespace

absl::StatusOr<MetricTables::Table*> MetricTables::TableOf(std::string_view metric) {
  if (const auto found = by_metric_.find(ToAbsl(metric)); found != by_metric_.end()) {
    return found->second;
  }
  if (metric.empty()) return absl::InvalidArgumentError("there is no metric name (label __name__)");
  if (!IsValidUtf8(metric)) return absl::InvalidArgumentError("the metric name has invalid UTF-8");
  // NOLINTNEXTLINE(modernize-make-unique): clang 14 cannot make an aggregate that way.
  Table* table =
      tables_.emplace_back(new Table{std::string(metric), TableBuilder(kMaxMetricLabels)}).get();
  sorted_ = false;
  return by_metric_[table->metric] = table;
}

absl::StatusOr<TableBuilder*> MetricTables::StartSeries(std::span<LabelView> labels) {
  std::string_view metric;
  for (LabelView& label : labels) {
    if (!SameText(label.name, kMetricNameLabel) || label.value.empty()) continue;
    if (!metric.empty()) return absl::InvalidArgumentError("label name \"__name__\" is repeated");
    metric = std::exchange(label.value, {});
  }
  if (last_ == nullptr || !SameText(last_->metric, metric)) {
    MR_ASSIGN(last_, TableOf(metric));
  }
  MR_TRY(last_->builder.StartSeries(labels));
  return &last_->builder;
}

absl::Status MetricTables::Add(storage::WriteBatch& batch) {
  const storage::SampleRows& rows = batch.rows;
  const storage::SampleRows::HistogramRow* next_histogram = rows.histograms.begin();
  uint32_t series = kNoSeries;
  TableBuilder* builder = nullptr;
  for (size_t row = 0; row < rows.size(); ++row) {
    if (std::exchange(series, rows.series[row]) != rows.series[row]) {
      MR_TRY(batch.labels->ReadLabels(series, labels_));
      const absl::StatusOr<TableBuilder*> started = StartSeries(labels_);
      builder = started.ok() ? *started : nullptr;
      if (builder == nullptr) {
        batch.rejections.Add(storage::RejectionCause::kLabels, [&] {
          return Cat(storage::DescribeSeries(*batch.labels, series), ": ",
                     started.status().message());
        });
      }
    }
    const bool is_histogram = next_histogram != rows.histograms.end() && next_histogram->row == row;
    if (is_histogram) {
      ByteReader packed(rows.at(next_histogram++->packed));
      UnpackHistogram(packed, histogram_);
    }
    if (builder == nullptr) continue;
    if (is_histogram) {
      builder->AddHistogram(rows.times[row], histogram_, rows.start_time(row));
    } else {
      builder->AddFloat(rows.times[row], rows.values[row], rows.start_time(row));
    }
  }
  return absl::OkStatus();
}

std::vector<ArrowTable> MetricTables::Tables() {
  if (!std::exchange(sorted_, true)) std::ranges::sort(tables_, {}, &Table::metric);
  std::vector<ArrowTable> made;
  made.reserve(tables_.size());
  for (const auto& table : tables_) {
    TableBuilder& builder = table->builder;
    if (builder.rows() == 0) continue;
    builder.Describe();
    ArrowTable& out = made.emplace_back();
    out.metric = table->metric;
    CopyToC(builder.schema(), builder.batch(), out.schema, out.batch);
  }
  return made;
}

void MetricTables::Clear() {
  last_ = nullptr;
  std::erase_if(tables_, [this](const std::unique_ptr<Table>& table) {
    const bool idle = table->builder.rows() == 0;
    if (idle) by_metric_.erase(table->metric);
    return idle;
  });
  for (const auto& table : tables_) table->builder.Clear();
}

}  // namespace millrace::arrow
