#pragma once

#include <memory>
#include <span>
#include <string>

#include "shipping/log_entry.h"
#include "shipping/options.h"
#include "wal/wal.h"

namespace millrace::shipping {

// Makes an empty WAL in `dir`, in place of what is there.
absl::StatusOr<std::unique_ptr<wal::Wal>> StartWal(io::FileSystem& fs, const std::string& dir);

// Appends the records of `runs`, without a sync. Fetches many at a time, within the requests and
// twice the backlog that `options` allows.
absl::Status DownloadRuns(objstore::Bucket& bucket, std::span<const RunReference> runs,
                          const ShippingOptions& options, const objstore::CallContext& context,
                          wal::Wal& wal);

}  // namespace millrace::shipping
