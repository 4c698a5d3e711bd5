#pragma once

// Detects a Prometheus pair whose replica label is not configured. A label such as `replica` also
// has ordinary uses, so it is never joined on by default. But `up` has one series per target, so
// two `up` series that differ only in that label show that one target is scraped twice.

#include <atomic>
#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "base/mutex.h"
#include "storage/dedup/replicas.h"
#include "storage/read.h"

namespace millrace::storage {

// Logs each label that it finds, once. Thread-safe.
class ReplicaWatch {
 public:
  // `joiner` must outlive it.
  explicit ReplicaWatch(const ReplicaJoiner& joiner);

  // Looks at the hour before `now`, unless it has done so lately. Call it about once a second.
  void CheckRecent(const Queryable& source, Timestamp now);

  // The labels that any check has found in the last ten minutes.
  std::vector<std::string> Found() const;

  // Says what is wrong, and names the flag.
  static std::string Notice(std::string_view label);

 private:
  friend class WatchedSource;
  using Time = std::chrono::steady_clock::time_point;

  // A cached result. The more series the check compared, the longer it stays valid.
  struct Result {
    bool found = false;
    Time valid_until;
  };
  struct Suspect {
    Result of_recent_data;
    Result of_queries;
    Time shown_until;
    bool is_logged = false;
  };

  // Whether `up` series of the hour before `end` differ only in the suspect's label.
  bool Check(size_t suspect, Result Suspect::*result, const Queryable& source, Timestamp end,
             const ReadContext& context);

  const ReplicaJoiner& joiner_;
  std::vector<std::string> labels_;  // The suspected labels. Constant after construction.
  mutable Mutex mutex_;
  std::vector<Suspect> suspects_ ABSL_GUARDED_BY(mutex_);  // One for each label.
};

// Passes one query's reads on to a source, and notes where they meet a pair that is not joined.
class WatchedSource final : public Queryable {
 public:
  // Both must outlive it.
  WatchedSource(ReplicaWatch& watch, const Queryable& source) : watch_(&watch), source_(source) {}
  // Notes nothing. For a part of the store, since a watch shares its findings among all readers.
  explicit WatchedSource(const Queryable& source) : watch_(nullptr), source_(source) {}

  absl::StatusOr<std::unique_ptr<SeriesSet>> Select(std::span<const Matcher> selector,
                                                    TimeRange range,
                                                    const ReadContext& context) const override;
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const ReadContext& context) const override {
    return source_.ReadMetadata(context);
  }
  absl::StatusOr<std::vector<std::string>> LookUpLabels(const LabelLookup& lookup,
                                                        const ReadContext& context) const override {
    return source_.LookUpLabels(lookup, context);
  }

  // One for each label of such a pair that a selected series has.
  std::vector<std::string> Notices() const;
  // False if no selection so far could have given a notice, whatever the `up` series are.
  bool may_have_met_pair() const { return may_have_met_; }

 private:
  ReplicaWatch* const watch_;
  const Queryable& source_;
  mutable std::atomic<uint32_t> met_ = 0;  // A bit for each of the watch's suspects.
  mutable std::atomic<bool> may_have_met_ = false;
};

}  // namespace millrace::storage
