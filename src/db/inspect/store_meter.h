#pragma once

#include <absl/functional/function_ref.h>

#include "db/catalog/catalog.h"
#include "db/db.h"
#include "db/inspect/growth_log.h"
#include "db/inspect/removed_data.h"
#include "db/inspect/store_state.h"
#include "db/limits/disk_guard.h"

namespace millrace::db {

// Measures what a database takes in memory and on disk, and how fast that grows. Thread-safe, but
// for one UpdateEstimates() at a time. Only that call touches a file.
class StoreMeter {
 public:
  // All must outlive it.
  StoreMeter(const DbEnvironment& environment, const DbOptions& options, const Catalog& catalog,
             const DiskGuard& disk)
      : clock_(environment.clock),
        options_(options),
        catalog_(catalog),
        disk_(disk),
        growth_(environment.fs, options.dir, catalog.current()->manifest) {}

  HeadMemory MeasureMemory() const;
  // Leaves `wal_bytes`, `block_bytes_written` and `active_series` to the caller.
  DbStats MeasureSizes() const;
  StoreState Describe(const DbStats& stats) const;

  // Records the growth, and estimates what is deleted or expired. That may take long, so it calls
  // `pause` now and then, and stops with its error.
  absl::Status UpdateEstimates(absl::FunctionRef<absl::Status()> pause);

 private:
  const Clock& clock_;
  const DbOptions& options_;
  const Catalog& catalog_;
  const DiskGuard& disk_;
  GrowthLog growth_;
  RemovedData removed_;
};

}  // namespace millrace::db
