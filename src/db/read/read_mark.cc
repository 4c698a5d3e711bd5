#include "db/read/read_mark.h"

#include <algorithm>

#include "db/read/read_view.h"
#include "db/retention/retention_grace.h"

namespace millrace::db {
namespace {

// The times that one state has expired and the other has not.
void AddRetentionChanges(const ReadMark& a, const ReadMark& b, std::vector<TimeRange>& changes) {
  const auto add = [&](Timestamp cutoff, Timestamp later_cutoff) {
    if (cutoff < later_cutoff) changes.push_back({cutoff, later_cutoff - 1});
  };
  if (!HasSameAges(a.retention, b.retention)) {
    for (const ReadMark* mark : {&a, &b}) {
      const Timestamp reference = mark->retention_reference;
      add(kMinTime, RetentionCutoffs(mark->retention, reference, reference).ShortestCutoff());
    }
    return;
  }
  const Timestamp earlier = std::min(a.retention_reference, b.retention_reference);
  const Timestamp later = std::max(a.retention_reference, b.retention_reference);
  const auto add_moved = [&](int64_t keep_ms) {
    if (keep_ms != 0) add(SaturatingAdd(earlier, -keep_ms), SaturatingAdd(later, -keep_ms));
  };
  add_moved(a.retention.keep_ms);
  for (const RetentionRule& rule : a.retention.rules) add_moved(rule.keep_ms);
}

}  // namespace

std::optional<ReadMark> MarkOf(const storage::Queryable& pinned) {
  const auto* view = dynamic_cast<const ReadView*>(&pinned);
  if (view == nullptr) return std::nullopt;
  return view->mark();
}

std::vector<TimeRange> ChangesBetween(const ReadMark& a, const ReadMark& b) {
  if (a.log != b.log) return {TimeRange()};
  std::vector<TimeRange> changes = a.log->ChangedAfter(std::min(a.sequence, b.sequence));
  AddRetentionChanges(a, b, changes);
  for (const ReadMark* mark : {&a, &b})
    changes.insert(changes.end(), mark->damaged.begin(), mark->damaged.end());
  return changes;
}

}  // namespace millrace::db
