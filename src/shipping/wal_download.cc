#include "shipping/wal_download.h"

#include "io/files.h"
#include "shipping/parallel.h"

namespace millrace::shipping {

absl::StatusOr<std::unique_ptr<wal::Wal>> StartWal(io::FileSystem& fs, const std::string& dir) {
  MR_TRY(io::RemoveTree(fs, dir));
  MR_TRY(io::MakeDirs(fs, dir));
  return wal::Wal::Open(fs, dir, {}, {.first_segment_bytes = 64 << 10},
                        [](std::string_view, wal::WalPosition) { return absl::OkStatus(); });
}

absl::Status DownloadRuns(objstore::Bucket& bucket, std::span<const RunReference> runs,
                          const ShippingOptions& options, const objstore::CallContext& context,
                          wal::Wal& wal) {
  while (!runs.empty()) {
    size_t count = 0;
    for (uint64_t bytes = 0; count < std::min(runs.size(), options.max_requests) &&
                             bytes < 2 * options.max_backlog_bytes;)
      bytes += runs[count++].bytes;
    std::vector<LogEntry> entries(count);
    MR_TRY(ForEachAtOnce(count, count, [&](size_t i) {
      MR_ASSIGN(entries[i], FetchEntry(bucket, runs[i].entry, context));
      return absl::OkStatus();
    }));
    for (const LogEntry& entry : entries) {
      std::vector<std::string_view> records;
      MR_TRY(entry.run.ForEach([&](int64_t, std::string_view record) {
        records.push_back(record);
        return absl::OkStatus();
      }));
      MR_TRY(wal.Append(records, /*sync=*/false).status());
    }
    runs = runs.subspan(count);
  }
  return absl::OkStatus();
}

}  // namespace millrace::shipping
