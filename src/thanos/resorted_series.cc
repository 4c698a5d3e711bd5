#include "thanos/resorted_series.h"

#include <algorithm>

namespace millrace::thanos {
namespace {

size_t BytesOfCopy(LabelsView labels) {
  size_t bytes = sizeof(Labels);
  for (const LabelView& label : labels)
    bytes += sizeof(label) + label.name.size() + label.value.size();
  return bytes;
}

}  // namespace

ResortedSeries::ResortedSeries(const storage::SeriesSet& list, const ExternalLabelView& labels,
                               const storage::ReadContext& context, size_t run_bytes)
    : size_(list.size()),
      labels_(labels),
      context_(context),
      run_bytes_(run_bytes),
      iter_(list.NewIterator()),
      reservation_(context.memory) {}

absl::StatusOr<std::optional<size_t>> ResortedSeries::Next() {
  if (given_ == size_) return std::nullopt;
  if (given_++ == 0) MR_TRY(Prepare());
  if (sorted_.empty()) return given_ - 1;

  std::ranges::pop_heap(runs_, ComesLater);
  Run& run = runs_.back();
  const size_t index = sorted_[run.next++];
  if (run.next == run.end) {
    runs_.pop_back();
  } else if (runs_.size() > 1) {
    MR_ASSIGN(const LabelsView labels, LabelsAt(sorted_[run.next]));
    run.labels.Assign(labels);
    std::ranges::push_heap(runs_, ComesLater);
  }
  return index;
}

bool ResortedSeries::ComesLater(const Run& a, const Run& b) {
  const std::strong_ordering order = a.labels <=> b.labels;
  return std::is_eq(order) ? a.next > b.next : std::is_gt(order);
}

absl::Status ResortedSeries::Prepare() {
  if (labels_.hidden().empty()) return absl::OkStatus();
  MR_ASSIGN(const bool in_order, IsInOrder());
  if (in_order) return absl::OkStatus();
  if (size_ > UINT32_MAX) return absl::OutOfRangeError("too many series match to be sorted");
  MR_TRY(reservation_.Grow(size_ * sizeof(uint32_t)));
  sorted_.reserve(size_);
  while (sorted_.size() < size_) MR_TRY(SortNextRun());
  std::ranges::make_heap(runs_, ComesLater);
  return absl::OkStatus();
}

absl::StatusOr<bool> ResortedSeries::IsInOrder() {
  Labels previous;
  for (size_t index = 0; index < size_; ++index) {
    MR_ASSIGN(const LabelsView labels, LabelsAt(index));
    if (std::is_gt(CompareLabels(previous.view(), labels))) return false;
    previous.Assign(labels);
  }
  return true;
}

absl::Status ResortedSeries::SortNextRun() {
  const size_t first = sorted_.size();
  std::vector<Labels> held;
  MemoryReservation reservation(context_.memory);
  do {
    MR_ASSIGN(const LabelsView labels, LabelsAt(sorted_.size()));
    MR_TRY(reservation.Grow(BytesOfCopy(labels)));
    held.emplace_back(labels);
    sorted_.push_back(sorted_.size());
  } while (sorted_.size() < size_ && reservation.bytes() < run_bytes_);

  const auto labels_of = [&](size_t index) -> Labels& { return held[index - first]; };
  std::ranges::stable_sort(std::span(sorted_).subspan(first), {}, labels_of);
  runs_.push_back({first, sorted_.size(), std::move(labels_of(sorted_[first]))});
  return reservation_.Grow(BytesOfCopy(runs_.back().labels.view()));
}

absl::StatusOr<LabelsView> ResortedSeries::LabelsAt(size_t index) {
  constexpr size_t kSeriesBetweenChecks = 1024;
  if (labels_read_++ % kSeriesBetweenChecks == 0) MR_TRY(context_.Check());
  MR_TRY(iter_->Seek(index));
  labels_.Show(iter_->labels(), shown_);
  return LabelsView(shown_);
}

}  // namespace millrace::thanos
