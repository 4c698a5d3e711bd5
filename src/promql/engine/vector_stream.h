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

// For one thread.
class VectorReader {
 public:
  virtual ~VectorReader() = default;
  // The row may turn out to have no sample.
  virtual absl::Status Read(size_t index, VectorRow& row) = 0;
};

// Its rows have distinct labels. Thread-safe.
class VectorStream {
 public:
  explicit VectorStream(EvaluationScope& frame) : frame_(frame) {}
  virtual ~VectorStream() = default;

  EvaluationScope& frame() const { return frame_; }
  size_t steps() const { return frame_.grid.count; }

  virtual size_t size() const = 0;
  // A guess at the floats that a row takes to produce.
  virtual size_t work_per_row() const { return steps(); }
  // True only if the rows are distinct without their metadata labels too.
  virtual absl::StatusOr<bool> IsDistinctWithoutMetadata() const = 0;
  // The stream and the lane must outlive the reader.
  virtual std::unique_ptr<VectorReader> NewReader(WorkerContext& worker) const = 0;

 private:
  EvaluationScope& frame_;
};

using VectorPtr = std::unique_ptr<VectorStream>;

// A stream with a row for each of its input's, under the same labels or fewer.
class DerivedStream : public VectorStream {
 public:
  DerivedStream(EvaluationScope& frame, VectorPtr input)
      : VectorStream(frame), input_(std::move(input)) {}

  size_t size() const override { return input_->size(); }
  size_t work_per_row() const override { return input_->work_per_row() + steps(); }
  absl::StatusOr<bool> IsDistinctWithoutMetadata() const override {
    return input_->IsDistinctWithoutMetadata();
  }

 protected:
  const VectorStream& input() const { return *input_; }

 private:
  const VectorPtr input_;
};

// Changes a row in place. Is called from several threads.
using RowFunction = std::function<absl::Status(VectorRow& row, WorkerContext& worker)>;

VectorPtr MapRows(VectorPtr input, RowFunction function);

// Repeats the one step of `input` at every step of `frame`.
VectorPtr RepeatAtEveryStep(EvaluationScope& frame, VectorPtr input);

// What becomes of a run of consecutive rows.
class PieceConsumer {
 public:
  virtual ~PieceConsumer() = default;
  // Gets the rows that have samples, in order.
  virtual absl::Status Add(size_t index, VectorRow& row, WorkerContext& worker) = 0;
  // Is called for one piece at a time, in the order of the pieces.
  virtual absl::Status Commit(WorkerContext& worker) = 0;
};

// Reads the whole stream, in parallel where it is large. The pieces depend on the stream alone,
// and not on the threads, so neither does the result, nor which error is returned.
absl::Status ScanInPieces(const VectorStream& stream,
                          absl::FunctionRef<std::unique_ptr<PieceConsumer>()> new_consumer);

}  // namespace millrace::promql
