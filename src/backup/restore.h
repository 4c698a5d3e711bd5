#pragma once

#include <string>

#include "backup/transfer.h"

namespace millrace::backup {

struct ChosenGeneration {
  GenerationName name;
  Generation generation;
  bool is_newest = false;
};

// Number 0 means the newest. A damaged one is DataLoss: an older one is never taken in its place.
absl::StatusOr<ChosenGeneration> ChooseGeneration(const Site& site, uint64_t number);

// Makes `dir`, which must be new or empty, a data directory with the generation's data and
// identity. Until that is complete, no server starts there, and another call goes on where this one
// stopped. The manifest still lists a block that was skipped, so the directory then needs a repair.
absl::StatusOr<Downloaded> Restore(const Site& site, const ChosenGeneration& chosen,
                                   const std::string& dir, OnDamage on_damage = OnDamage::kFail);

// The part of Restore() that any source shares. Fetches `blocks`, and then calls `finish`, which
// writes the other files, and the manifest last.
absl::StatusOr<Downloaded> FillDirectory(const Site& site, const std::string& dir,
                                         const BlockSums& blocks, OnDamage on_damage,
                                         absl::FunctionRef<absl::Status()> finish);

}  // namespace millrace::backup
