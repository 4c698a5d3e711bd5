#pragma once

// An instant vector over all steps, held whole: for operations that must see every series at once.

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
  absl::Status Add(LabelsView labels, bool drops_name, StepColumn column);
  // Makes one row of those with equal labels. Fails if two of them have a sample at one step.
  absl::Status MergeEqualLabels();
  // Keeps the order of rows of which neither goes before the other.
  absl::Status Sort(absl::FunctionRef<bool(const TableRow&, const TableRow&)> goes_before);
  // What a hash table of the rows takes, by their labels, with that much in each entry.
  size_t IndexBytes(size_t entry_bytes) const;

  size_t size() const override { return rows_.size(); }
  absl::StatusOr<bool> IsDistinctWithoutMetadata() const override;
  std::unique_ptr<VectorReader> NewReader(WorkerContext& worker) const override;

 private:
  std::vector<TableRow> rows_;
};

using TablePtr = std::unique_ptr<VectorTable>;

absl::StatusOr<TablePtr> Collect(VectorPtr stream);

// What it means when two series that differ only in their metadata lose it.
enum class OnEqualLabels : uint8_t { kMergeIfApart, kFail };

// Removes the metadata labels; or, with delayed name removal, marks the rows for that. Goes on
// streaming unless rows may come to have equal labels.
absl::StatusOr<VectorPtr> DropMetadata(VectorPtr input,
                                       OnEqualLabels on_equal = OnEqualLabels::kMergeIfApart);

// Carries out delayed name removal.
absl::Status DropMarkedMetadata(VectorTable& table);

// Whether label sets are still distinct without their metadata. A false "no" is very rare.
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
