#pragma once

// An instant vector over all steps, produced a series at a time. Streams wrap one another, so that
// a series passes from the storage through windows and functions into an aggregation while it is
// in the cache, and nothing else of the input is held.

#include <functional>
#include <memory>
#include <vector>

#include <absl/functional/function_ref.h>

#include "promql/engine/evaluation.h"
#include "promql/engine/step_column.h"

namespace millrace::promql {

// A series on its way. A reader's caller passes the same one each time, to reuse its memory.
struct VectorRow {
  LabelsView labels;  // Valid until the next read.
  // With delayed name removal: the name goes when the query ends.
  bool drops_name = false;
  StepColumn column;
  std::vector<LabelView> label_space;  // May hold what `labels` shows.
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

// Changes a row in place. Is called from several threads.
using RowFunction = std::function<absl::Status(VectorRow& row, WorkerContext& worker)>;

VectorPtr MapRows(VectorPtr input, RowFunction function);

// Repeats the one step of `input` at every step of `scope`.
VectorPtr RepeatAtEveryStep(EvaluationScope& scope, VectorPtr input);

// What becomes of a run of consecutive rows.
class MorselConsumer {
 public:
  virtual ~MorselConsumer() = default;
  // Gets the rows that have samples, in order.
  virtual absl::Status Add(size_t index, VectorRow& row, WorkerContext& worker) = 0;
  // Is called for one piece at a time, in the order of the pieces.
  virtual absl::Status Commit(WorkerContext& worker) = 0;
};

// Reads the whole stream, in parallel where it is large. The pieces depend on the stream alone,
// and not on the threads, so neither does the result, nor which error is returned.
absl::Status ScanInMorsels(const VectorStream& stream,
                           absl::FunctionRef<std::unique_ptr<MorselConsumer>()> new_consumer);

}  // namespace millrace::promql
