#include "peers/testing/ledger.h"

#include <algorithm>

#include "base/text.h"
#include "peers/options.h"

namespace millrace::peers {

void Ledger::AddWrite(const Key& key, const storage::ModelSample& sample, Event event) {
  std::vector<Write>& writes = writes_[key];
  TimeRange written = {event.sent_ms, event.sent_ms};
  const bool is_correction = std::ranges::any_of(
      writes, [&](const Write& earlier) { return earlier.node == event.node && earlier.is_safe; });
  const bool is_live = TimeRange{event.sent_ms - kLiveWindowMs, event.sent_ms}.Contains(key.time);
  if (is_live && (!is_correction || key.exemplar.has_value())) written.min = key.time;
  // A write that fails may store its sample without its time, or its time beside an older sample.
  if (!event.is_acknowledged) {
    written.max = std::max(written.max, key.time);
    for (Write& earlier : writes) earlier.written.Extend({event.sent_ms, event.sent_ms});
  }
  writes.push_back({sample, event.node, written, event.is_acknowledged, event.sent_ms});
}

void Ledger::AddDelete(storage::DeletePredicate deletion, Event event, int64_t answered_ms) {
  // A delete that fails may take the time of a sample from the future, and leave the sample.
  for (auto& [key, writes] : writes_) {
    if (event.is_acknowledged || !deletion.AppliesTo(key.series.view())) continue;
    for (Write& write : writes) write.written.max = std::max(write.written.max, key.time);
  }
  deletions_.push_back({std::move(deletion), event, event.is_acknowledged, answered_ms});
}

void Ledger::CleanTombstones(size_t node) {
  for (Deletion& deletion : deletions_) deletion.is_cleaned |= deletion.event.node == node;
}

void Ledger::Restore(size_t node) {
  for (auto& [key, writes] : writes_) {
    for (Write& write : writes) {
      write.written.max = std::max(write.written.max, key.time);
      if (write.node != node) continue;
      write.written.min = std::min(write.written.min, key.time);
      write.is_restored = true;
    }
  }
  // Without its selectors, a delete misses the series that its node never had.
  for (Deletion& deletion : deletions_)
    deletion.is_safe &= deletion.event.node != node || !deletion.is_cleaned;
}

void Ledger::LoseSamples(size_t node) {
  for (auto& [key, writes] : writes_) {
    for (Write& write : writes) write.is_safe &= write.node != node;
  }
}

void Ledger::LoseDeletes(size_t node) {
  for (Deletion& deletion : deletions_) deletion.is_safe &= deletion.event.node != node;
}

bool Ledger::IsDeleted(const Key& key, Timestamp written, bool for_certain) const {
  return std::ranges::any_of(deletions_, [&](const Deletion& deletion) {
    return (deletion.is_safe || !for_certain) && deletion.event.sent_ms >= written &&
           deletion.predicate.range.Contains(key.time) &&
           deletion.predicate.AppliesTo(key.series.view());
  });
}

bool Ledger::MayBeDeleted(const Key& key, const Write& write) const {
  return std::ranges::any_of(deletions_, [&](const Deletion& deletion) {
    const bool stays_applied = deletion.event.node == write.node && deletion.is_safe;
    const bool must_spare = deletion.event.is_acknowledged &&
                            write.sent_ms > deletion.answered_ms &&
                            (!write.is_restored || stays_applied);
    return !must_spare && deletion.event.sent_ms >= write.written.min &&
           deletion.predicate.range.Contains(key.time) &&
           deletion.predicate.AppliesTo(key.series.view());
  });
}

absl::Status Ledger::CheckKey(const Key& key, const storage::ModelSample* found,
                              const Cutoff& cutoff) const {
  const auto wrong = [&key](std::string_view what) {
    return absl::InternalError(Cat(key.exemplar.has_value() ? "an exemplar of " : "",
                                   FormatLabels(key.series.view()), " at ", key.time, " ", what));
  };
  const auto writes = writes_.find(key);
  if (writes == writes_.end()) return wrong("was never written");
  Timestamp safe_since = kMinTime;  // No value that was written before it may win.
  bool must_stay = false;
  for (const Write& write : writes->second) {
    if (!write.is_safe || key.time < cutoff(write.node, key.series)) continue;
    safe_since = std::max(safe_since, write.written.min);
    must_stay |= !MayBeDeleted(key, write);
  }
  if (found == nullptr) return must_stay ? wrong("is lost") : absl::OkStatus();
  Timestamp latest = kMinTime;
  for (const Write& write : writes->second) {
    if (write.sample == *found) latest = std::max(latest, write.written.max);
  }
  if (latest == kMinTime) return wrong("has a value that was never written");
  if (IsDeleted(key, latest, true)) return wrong("was deleted");
  // A delete that is lost with a disk may have taken the newer value from the only node that had
  // it.
  const bool is_older = latest < safe_since && !IsDeleted(key, safe_since, false);
  return is_older ? wrong("has an older value") : absl::OkStatus();
}

absl::Status Ledger::Check(size_t node, const storage::StoreContents& held,
                           const Cutoff& cutoff) const {
  const storage::ModelSample none;
  std::map<Key, const storage::ModelSample*> found;
  for (const auto& [key, writes] : writes_) {
    if (key.time >= cutoff(node, key.series)) found[key] = nullptr;
  }
  for (const auto& [labels, series] : held) {
    for (const auto& [time, sample] : series.samples) found[{labels, time}] = &sample;
    for (const Exemplar& exemplar : series.exemplars)
      found[{labels, exemplar.time, exemplar}] = &none;
  }
  for (const auto& [key, sample] : found) MR_TRY(CheckKey(key, sample, cutoff));
  return absl::OkStatus();
}

}  // namespace millrace::peers
