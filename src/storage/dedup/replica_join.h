#pragma once

// Makes one series of the samples that were chosen from several replicas.

#include <span>

#include "storage/dedup/replica_choice.h"
#include "storage/dedup/replica_samples.h"

namespace millrace::storage {

enum class ReplicaValues {
  kAsStored,
  // A value falls only where the replica that it comes from saw a reset. Floats are shifted to that
  // end; a histogram that lags behind the one before it is left out.
  kCounters,
};

// Replaces `joined`.
void JoinStretches(std::span<const ReplicaStretch> stretches, ReplicaValues values,
                   SampleColumns& joined);

}  // namespace millrace::storage
