#pragma once

// An instant vector at all steps, produced one series at a time. A series is a row:
//
//   labels        step 0   step 1    step 2
//   {job="api"}   1        kAbsent   3
//
// Streams wrap one another. A series passes from storage through windows and functions into an
// aggregation while it is still in the CPU cache, and the rest of the input is not held in memory.
//
// ScanInMorsels() drives a stream. It splits the rows into morsels, which are ranges of consecutive
// rows. Workers process the morsels in parallel, and their partial results are merged in row order.

#include <functional>
#include <memory>
#include <vector>

#include <absl/functional/function_ref.h>

#include "promql/engine/evaluation.h"
#include "promql/engine/step_column.h"

namespace millrace::promql {

// One series of a stream. Pass the same row to each Read(), to reuse its memory.
struct VectorRow {
  LabelsView labels;  // Valid until the next read.
  // With delayed name removal: the metric name is removed when the query ends.
  bool drops_name = false;
  StepColumn column;
  // If not empty, the column has one float at all of these steps, and nothing else. Most series
  // never change, and this spares an aggregation from finding that out again.
  StepRun constant_run;
  std::vector<LabelView> label_space;  // Storage that `labels` may point into.
};

// Reads the series of a stream by index, in any order. For one thread.
template <typename Row>
class RowReader {
 public:
  virtual ~RowReader() = default;
  // The row may turn out to have no sample.
  virtual absl::Status Read(size_t index, Row& row) = 0;
};

// Series with distinct labels, which any number of threads may read, each with its own reader.
template <typename Row>
class SeriesStream {
 public:
  virtual ~SeriesStream() = default;
  virtual size_t size() const = 0;
  // An estimate of the floats that are read to produce one row. It sets the size of a morsel.
  virtual size_t work_per_row() const = 0;
  // True only if the rows are distinct without their metadata labels too.
  virtual absl::StatusOr<bool> IsDistinctWithoutMetadata() const = 0;
  // The stream and the worker must outlive the reader.
  virtual std::unique_ptr<RowReader<Row>> NewReader(WorkerContext& worker) const = 0;
};

using VectorReader = RowReader<VectorRow>;

// An instant vector at every step of a scope.
class VectorStream : public SeriesStream<VectorRow> {
 public:
  explicit VectorStream(EvaluationScope& scope) : scope_(scope) {}

  EvaluationScope& scope() const { return scope_; }
  size_t steps() const { return scope_.grid.count; }
  size_t work_per_row() const override { return steps(); }

 private:
  EvaluationScope& scope_;
};

using VectorPtr = std::unique_ptr<VectorStream>;

// Changes a row in place. Must be thread-safe.
using RowFunction = std::function<absl::Status(VectorRow& row, WorkerContext& worker)>;

VectorPtr MapRows(VectorPtr input, RowFunction function);
// The same for a function that leaves the column as it is.
VectorPtr MapLabels(VectorPtr input, RowFunction function);

// Repeats the one step of `input` at every step of `scope`.
VectorPtr RepeatAtEveryStep(EvaluationScope& scope, VectorPtr input);

// Receives the rows of one morsel, and builds its partial result.
class MorselConsumer {
 public:
  virtual ~MorselConsumer() = default;
  // Gets the rows that have samples, in order.
  virtual absl::Status Add(size_t index, VectorRow& row, WorkerContext& worker) = 0;
  // Merges the partial result. Called for one morsel at a time, in row order.
  virtual absl::Status Commit(WorkerContext& worker) = 0;
};

// Reads the whole stream, on the worker pool if it is large. The morsels depend only on the stream,
// so the result and any error are the same with any number of threads.
absl::Status ScanInMorsels(const VectorStream& stream,
                           absl::FunctionRef<std::unique_ptr<MorselConsumer>()> new_consumer);

}  // namespace millrace::promql
