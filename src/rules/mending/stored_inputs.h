#pragma once

#include <span>
#include <string>

#include "rules/plan/inputs.h"
#include "rules/plan/steps.h"
#include "storage/read.h"

namespace millrace::rules {

// Those of `steps` at which no input has a sample, not even a stale marker.
absl::StatusOr<TimeSet> StepsWithoutSamples(std::span<const Input> inputs,
                                            std::span<const std::string> replica_labels,
                                            const storage::Queryable& stored, TimeSet steps,
                                            const storage::ReadContext& context);

}  // namespace millrace::rules
