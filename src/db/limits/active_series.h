#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "base/mutex.h"
#include "db/limits/series_rules.h"

namespace millrace::db {

// Tracks the active series, which count toward the series limits. Thread-safe.
//
// The table outlives heads. It stores no labels: only a hash of each series, and the period in
// which that series was last written. A period is a quarter of the idle time. The counts are kept
// per period too, so a period can expire without a look at any labels. For example, with a limit of
// 2:
//
//   period 0   a and b are admitted, c is rejected
//   period 1   only a is written, here and in each later period
//   period 5   b has been idle for four full periods and expires, so c is admitted
class ActiveSeries {
 public:
  // A series that is not written for this many full periods is no longer active.
  static constexpr size_t kIdlePeriods = 4;

  // The limit that keeps a new series out.
  struct ExceededLimit {
    enum Kind : uint8_t { kTotal, kLabel, kMemory };

    Kind kind;
    uint64_t limit;
    std::string_view label;  // Lives as long as the table.

    std::string Describe(LabelsView labels) const;
  };

  ActiveSeries(const SeriesLimits& limits, size_t max_bytes);

  // Labels are canonical in all of these.

  // Marks the series as active in this period. If it is new and would exceed a limit, returns that
  // limit instead.
  std::optional<ExceededLimit> Admit(LabelsView labels);
  // Adds the series regardless of the limits, if the table has memory for it.
  void ForceAdd(LabelsView labels);
  // Does not count the series yet, but guarantees that Admit() accepts it until the idle time is
  // over.
  void Reserve(LabelsView labels);
  // Locks this table and then `other`, which must be the older one.
  void ReserveAllOf(const ActiveSeries& other);
  bool IsAdded(LabelsView labels) const;

  void StartNextPeriod();

  // Changes the limits and keeps all series. Returns false, and changes nothing, if the set of
  // limited labels differs.
  bool TrySetLimits(const SeriesLimits& limits);

  uint64_t count() const;
  // The active series with this label. Empty if its name has no limit.
  std::optional<uint64_t> CountWith(LabelView label) const;
  // The used fraction of the limit for the label's fullest value. For "", that of the total limit.
  double Fill(std::string_view label) const;

 private:
  static constexpr size_t kPeriods = kIdlePeriods + 1;
  static constexpr uint64_t kPeriodMask = 7;
  static constexpr uint64_t kReserved = kPeriodMask;

  using Counts = std::array<uint32_t, kPeriods>;

  // A series' hash, whose low bits are its period or kReserved.
  struct Entry {
    mutable uint64_t bits;

    uint64_t key() const { return bits & ~kPeriodMask; }
    uint64_t period() const { return bits & kPeriodMask; }
    friend bool operator==(Entry a, Entry b) { return a.key() == b.key(); }
    template <typename H>
    friend H AbslHashValue(H state, Entry entry) {
      return H::combine(std::move(state), entry.key());
    }
  };

  // Values are known by their hashes.
  struct LimitedLabel {
    std::string name;
    uint64_t limit = 0;
    absl::flat_hash_map<uint64_t, uint64_t> exceptions;
    absl::flat_hash_map<uint64_t, Counts> counts;
    double fill = 0;

    uint64_t LimitOf(uint64_t value) const;
    void RaiseFill(uint64_t value, const Counts& of_value);
  };

  static Entry EntryOf(LabelsView labels);
  bool IsOutOfMemory() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<ExceededLimit> FindExceededLimit(LabelsView labels) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Renew(const Entry& entry, LabelsView labels) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t max_bytes_;

  mutable Mutex mutex_;
  uint64_t limit_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_set<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  Counts counts_ ABSL_GUARDED_BY(mutex_) = {};
  std::vector<LimitedLabel> labels_ ABSL_GUARDED_BY(mutex_);
  uint64_t period_ ABSL_GUARDED_BY(mutex_) = 0;  // Runs round from 0 to kPeriods - 1.
};

}  // namespace millrace::db
