#include "storage/transfer/sample_ages.h"

#include <vector>

namespace millrace::storage {

absl::Status SampleAges::Add(const WriteBatch& series, const SampleRows& rows,
                             const ImportRetention& retention) {
  std::vector<LabelView> labels;
  for (size_t row = 0; row < rows.size();) {
    const uint32_t number = rows.series[row];
    Group run;
    for (; row < rows.size() && rows.series[row] == number; ++row, ++run.samples)
      run.times.Extend({rows.times[row], rows.times[row]});
    MR_TRY(series.labels->ReadLabels(number, labels));
    std::ranges::sort(labels);
    Add(retention.keep_ms(labels), run);
  }
  return absl::OkStatus();
}

void SampleAges::Add(int64_t keep_ms, const Group& more) {
  Group& group = groups_[keep_ms];
  group.samples += more.samples;
  group.times.Extend(more.times);
}

void SampleAges::Add(const SampleAges& other) {
  for (const auto& [keep_ms, group] : other.groups_) Add(keep_ms, group);
}

std::optional<uint64_t> SampleAges::CountExpired(TimeRange held) const {
  uint64_t expired = 0;
  for (const auto& [keep_ms, group] : groups_) {
    const Timestamp cutoff = OldestKept(held, keep_ms);
    if (group.times.min >= cutoff) continue;
    if (group.times.max >= cutoff) return std::nullopt;
    expired += group.samples;
  }
  return expired;
}

TimeRange SampleAges::FirstLoss() const {
  TimeRange bounds = {kMaxTime, kMaxTime};
  for (const auto& [keep_ms, group] : groups_) {
    bounds.min = std::min(bounds.min, group.times.min);
    if (keep_ms != 0) bounds.max = std::min(bounds.max, SaturatingAdd(group.times.min, keep_ms));
  }
  return bounds;
}

}  // namespace millrace::storage
