#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <absl/container/flat_hash_map.h>

#include "rules/evaluation/output.h"
#include "rules/plan/steps.h"

namespace millrace::rules {

// What one recording rule may mend: the steps that it answers for, and the series that it has
// written. It is made durable before the samples that it claims.
struct Ledger {
  // From the rule's first step on, less the steps that a delete has touched. Empty before that.
  TimeSet steps;
  // The oldest delta that a gauge's total at one of those steps has summed.
  Timestamp oldest_delta = kMaxTime;
  // For the hash of each series' labels, the times in which the rule may have written it.
  absl::flat_hash_map<uint64_t, TimeRange> claims;

  // Claims the samples, and some time after them so that a steady rule seldom changes its ledger.
  // Forgets what is before `oldest`. Returns whether it has changed.
  bool Claim(const Outputs& outputs, Timestamp oldest);
  // The same for the samples of one series in `times`, but it forgets nothing.
  bool Claim(uint64_t hash, TimeRange times);
  void Forget(Timestamp oldest);

  std::string Encode() const;
  // Malformed bytes give an empty ledger.
  static Ledger Decode(std::string_view bytes);
};

}  // namespace millrace::rules
