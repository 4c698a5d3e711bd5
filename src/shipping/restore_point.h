#pragma once

// Makes a data directory that stands alone from a store that lives in a bucket. It has all its
// blocks, and gets a new identity at its first start. Neither source is changed.

#include <optional>
#include <string>

#include "backup/transfer.h"
#include "model/time.h"

namespace millrace::shipping {

// From the oldest point to the newest, or nothing if the bucket holds no store.
absl::StatusOr<std::optional<TimeRange>> FindRestorableTimes(const backup::Site& site);

struct RestoredPoint {
  int64_t time_ms = 0;  // Earlier than was asked for if the bucket has nothing from in between.
  backup::Downloaded blocks;
};

// The store as it was at `time_ms`, by its writer's clock. `dir` is as for backup::Restore().
absl::StatusOr<RestoredPoint> RestoreAt(const backup::Site& site, int64_t time_ms,
                                        const std::string& dir,
                                        backup::OnDamage on_damage = backup::OnDamage::kFail);

// What the data directory `from` holds and its successor may lack: its WAL, and the blocks that no
// confirmed point lists. `site.bucket` is that directory, whose server must be stopped.
absl::StatusOr<backup::Downloaded> RestoreUnshipped(const backup::Site& site,
                                                    const std::string& from,
                                                    const std::string& dir);

}  // namespace millrace::shipping
