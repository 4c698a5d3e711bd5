#pragma once

#include <memory>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include <millrace/arrow.h>

#include "arrow/convert/table_builder.h"
#include "storage/write.h"

namespace millrace::arrow {

// Distributes series to one table per metric. Between requests it keeps the builders of the metrics
// that are still being written, to reuse their memory.
class MetricTables {
 public:
  // Returns the builder that takes the series' rows, or InvalidArgument with the rule that the
  // labels break. Blanks the metric's name in `labels`.
  absl::StatusOr<TableBuilder*> StartSeries(std::span<LabelView> labels);

  // Adds the batch's samples, and records invalid series in its rejections. An error means that the
  // request is malformed.
  absl::Status Add(storage::WriteBatch& batch);

  // What was added since Clear(), sorted by metric.
  std::vector<ArrowTable> Tables();
  void Clear();

 private:
  struct Table {
    std::string metric;
    TableBuilder builder;
  };

  absl::StatusOr<Table*> TableOf(std::string_view metric);

  std::vector<std::unique_ptr<Table>> tables_;
  bool sorted_ = true;
  absl::flat_hash_map<absl::string_view, Table*> by_metric_;
  Table* last_ = nullptr;
  std::vector<LabelView> labels_;
  Histogram histogram_;
};

}  // namespace millrace::arrow
