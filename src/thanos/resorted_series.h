#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "storage/read.h"
#include "thanos/external_labels.h"

namespace millrace::thanos {

// Iterates over a series set in the order of the labels that Thanos sees (see ExternalLabelView).
// That differs from the stored order if a label is left out, or if an added label sorts after all
// labels of one series but not of the next. For example, without the label `replica`:
//
//   stored   {replica="a", zone="2"}   {replica="b", zone="1"}
//   shown    {zone="1"}                {zone="2"}
//
// A set that is already in order costs no memory. Any other is sorted in runs, of which only the
// series indexes are kept, and the runs are merged during iteration. That takes four bytes per
// series.
class ResortedSeries {
 public:
  // The arguments must outlive this. `run_bytes` bounds the labels that are held at once.
  ResortedSeries(const storage::SeriesSet& list, const ExternalLabelView& labels,
                 const storage::ReadContext& context, size_t run_bytes = 4 << 20);

  // The next series' index in the set; none at the end. Equal series keep their stored order.
  absl::StatusOr<std::optional<size_t>> Next();

 private:
  // A part of `sorted_`, with the labels of its first series.
  struct Run {
    size_t next = 0;
    size_t end = 0;
    Labels labels;
  };

  static bool ComesLater(const Run& a, const Run& b);

  absl::Status Prepare();
  absl::StatusOr<bool> IsInOrder();
  absl::Status SortNextRun();
  absl::StatusOr<LabelsView> LabelsAt(size_t index);

  const size_t size_;
  const ExternalLabelView& labels_;
  const storage::ReadContext& context_;
  const size_t run_bytes_;
  const std::unique_ptr<storage::SeriesIterator> iter_;
  std::vector<LabelView> shown_;
  size_t labels_read_ = 0;

  size_t given_ = 0;
  std::vector<uint32_t> sorted_;  // Empty if the set is in order.
  std::vector<Run> runs_;         // A heap.
  MemoryReservation reservation_;
};

}  // namespace millrace::thanos
