#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/mutex.h"
#include "db/catalog/version.h"
#include "db/db.h"
#include "db/limits/active_series.h"

namespace millrace::db {

// Measures each tenant's series and bytes. It reads a block's index once, and keeps the sums.
// Thread-safe.
class TenantMeter {
 public:
  // `active` may be null. A call reads only a few new blocks, so after a start the bytes take some
  // calls to add up. A block that cannot be read is left out, and tried again later.
  UsageByTenant Measure(const Version& version, const ActiveSeries* active, int64_t now_ms,
                        const storage::ReadContext& context);

 private:
  using BytesByTenant = std::map<std::string, double>;
  struct RecentSeries {
    uint64_t count = 0;
    int64_t time_ms = 0;
  };

  void UpdateBytes(const Version& version, int64_t now_ms, const storage::ReadContext& context)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void UpdateSeries(const head::Head& open, int64_t now_ms) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  std::map<std::string, BytesByTenant> by_block_ ABSL_GUARDED_BY(mutex_);  // By its name.
  std::map<std::string, int64_t> failed_at_ms_ ABSL_GUARDED_BY(mutex_);    // The same.
  int64_t fetched_ms_ ABSL_GUARDED_BY(mutex_) = 0;  // When it last read a remote index.
  BytesByTenant bytes_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, RecentSeries> series_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::db
