#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

namespace millrace::inline base {

// Calls check() once for each instruction set that this CPU has, with Highway held to that one.
template <typename Check>
void OnEveryVectorTarget(Check check) {
  for (auto targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    const auto target = targets & -targets;
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace millrace::inline base
