#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "promql/engine/column_kernels.h"
#include "promql/engine/vector_stream.h"

namespace millrace::promql {

// Counts the floats at each step. It stores the differences between steps, so adding a run of steps
// costs two additions, whatever its length.
class StepTally {
 public:
  explicit StepTally(size_t steps) : changes_(steps + 1) {}

  void AddRun(size_t first, size_t end) {
    ++changes_[first];
    --changes_[end];
  }

  // Counts each run of steps with floats, and calls visit(first, end) for it.
  template <typename Visit>
  void AddRuns(std::span<const double> values, Visit visit) {
    ForEachRun(values, [&](size_t first, size_t end) {
      AddRun(first, end);
      visit(first, end);
    });
  }

  // The same for a row, which may know its one run.
  template <typename Visit>
  void AddRuns(const VectorRow& row, Visit visit) {
    if (row.constant_run.empty()) return AddRuns(row.column.values, visit);
    AddRun(row.constant_run.first, row.constant_run.end);
    visit(row.constant_run.first, row.constant_run.end);
  }

  void Merge(const StepTally& other) {
    for (size_t i = 0; i < changes_.size(); ++i) changes_[i] += other.changes_[i];
  }

  // A column with result(step, count) at each step whose count is not zero.
  template <typename Result>
  StepColumn Results(Result result) const {
    StepColumn column;
    column.Reset(changes_.size() - 1);
    uint32_t count = 0;
    for (size_t step = 0; step < column.size(); ++step) {
      count += changes_[step];
      if (count != 0) column.values[step] = result(step, static_cast<double>(count));
    }
    return column;
  }

  size_t bytes() const { return changes_.size() * sizeof(uint32_t); }

 private:
  std::vector<uint32_t> changes_;  // Difference from the previous step, modulo 2^32.
};

}  // namespace millrace::promql
