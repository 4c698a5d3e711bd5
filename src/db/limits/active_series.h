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

// The series that hold a place under the limits. It outlives heads, and keeps no labels: only a
// hash of each series, with the period in which that was last seen. Counts are kept by period too,
// so a whole period expires without a look at its series' labels. Thread-safe.
class ActiveSeries {
 public:
  // A series that misses this many whole periods loses its place.
  static constexpr size_t kIdlePeriods = 4;

  // The limit that stands in a series' way.
  struct ExceededLimit {
    enum Kind : uint8_t { kTotal, kLabel, kMemory };

    Kind kind;
    uint64_t limit;
    std::string_view label;  // Lives as long as the table.

    std::string Describe(LabelsView labels) const;
  };

  ActiveSeries(const SeriesLimits& limits, size_t max_bytes);

  // Labels are canonical in all of these.

  // Renews the series' place, or gives it one if no limit is reached.
  std::optional<ExceededLimit> Admit(LabelsView labels);
  // Gives it a place whatever the limits, if there is memory for that.
  void ForceAdd(LabelsView labels);
  // Takes no place now, but makes Admit() succeed if it comes before the idle time is over.
  void Reserve(LabelsView labels);
  // Locks this table and then `other`, which must be the older one.
  void ReserveAllOf(const ActiveSeries& other);
  bool IsAdded(LabelsView labels) const;

  void StartNextPeriod();

  // Keeps every place. Returns false, and changes nothing, if other labels are to be limited.
  bool TrySetLimits(const SeriesLimits& limits);

  uint64_t count() const;
  // The used part of the limit of the label's fullest value; for "", of the limit in all.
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
