#pragma once

// Finds, from the replicas' runs alone, the long stretches in which ChooseSamples() takes every
// sample of one replica and none of another. There that replica's summaries serve for the joined
// series. In a healthy pair it is all of time but the minutes around each restart.

#include <span>
#include <vector>

#include "storage/folding.h"

namespace millrace::storage {

// The replica also supplies the sample just before the range, and the one just after.
struct SoleSupplier {
  TimeRange range;
  size_t replica;
};

class SoleSuppliers {
 public:
  void Clear();
  // Takes the runs of each replica in turn. It may stop once Covers() is true.
  void Add(std::span<const SampleRun> runs);

  bool Covers(TimeRange range) const;
  // The first that does not end before `time`, or null.
  const SoleSupplier* From(Timestamp time) const;

 private:
  void AddSteadyRun(const SampleRun& run);

  size_t replicas_ = 0;
  std::vector<TimeRange> taken_;  // Where an earlier replica may win. Sorted and disjoint.
  std::vector<SoleSupplier> found_;
};

}  // namespace millrace::storage
