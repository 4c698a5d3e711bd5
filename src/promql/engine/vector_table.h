#pragma once

// An instant vector at all steps, held in memory, for operations that must see every series at
// once.

#include <vector>

#include "promql/engine/vector_stream.h"

namespace millrace::promql {

struct TableRow {
  Labels labels;
  bool drops_name = false;
  StepColumn column;
  Reservation reservation;
};

class VectorTable final : public VectorStream {
 public:
  using VectorStream::VectorStream;

  std::vector<TableRow>& rows() { return rows_; }
  const std::vector<TableRow>& rows() const { return rows_; }

  // Leaves out a column that has no sample. The labels need not be distinct yet.
  absl::Status Add(LabelsView labels, bool drops_name, StepColumn column) {
    return Add(Labels(labels), drops_name, std::move(column));
  }
  absl::Status Add(Labels labels, bool drops_name, StepColumn column);
  // Makes one row of those with equal labels. Fails if two of them have a sample at one step.
  absl::Status MergeEqualLabels();
  // A stable sort.
  absl::Status Sort(absl::FunctionRef<bool(const TableRow&, const TableRow&)> goes_before);
  // The bytes of a hash table keyed by the rows' labels, with values of `entry_bytes` each.
  size_t IndexBytes(size_t entry_bytes) const;

  size_t size() const override { return rows_.size(); }
  absl::StatusOr<bool> IsDistinctWithoutMetadata() const override;
  std::unique_ptr<VectorReader> NewReader(WorkerContext& worker) const override;

 private:
  std::vector<TableRow> rows_;
};

using TablePtr = std::unique_ptr<VectorTable>;

// Reads a stream into a table. A stream that is already a table is not copied.
absl::StatusOr<TablePtr> Collect(VectorPtr stream);

// What to do if two series have equal labels once their metadata labels are removed: merge them
// unless both have a sample at one step, or always fail.
enum class OnEqualLabels : uint8_t { kMergeIfApart, kFail };

// Removes the metadata labels or, with delayed name removal, marks the rows for removal. The result
// still streams, unless two rows might end up with equal labels. With kFail, `call` is the
// position of the function, for RangeDependence.
absl::StatusOr<VectorPtr> DropMetadata(VectorPtr input,
                                       OnEqualLabels on_equal = OnEqualLabels::kMergeIfApart,
                                       TextRange call = {});

// Carries out delayed name removal.
absl::Status DropMarkedMetadata(VectorTable& table);

// Checks whether label sets are distinct without their metadata labels. It compares hashes, so very
// rarely it says no for sets that are distinct.
class DistinctnessCheck {
 public:
  static constexpr size_t kBytesPerSeries = sizeof(size_t);

  explicit DistinctnessCheck(size_t series) { hashes_.reserve(series); }

  void Add(LabelsView labels);
  absl::StatusOr<bool> AllDistinct(const Evaluation& evaluation);

 private:
  std::vector<size_t> hashes_;
};

}  // namespace millrace::promql
