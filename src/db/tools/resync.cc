#include "db/tools/resync.h"

#include <algorithm>

#include "base/log.h"
#include "db/catalog/manifest.h"
#include "io/files.h"

namespace millrace::db {
namespace {

constexpr std::string_view kResyncMarkerName = "REFILLING";
constexpr io::FileFormat kResyncMarkerFormat = {"MRRF", 1};

class InSyncQueryable final : public storage::Queryable {
 public:
  InSyncQueryable(const Resync& resync, const storage::Queryable& source)
      : resync_(resync), source_(source) {}

  std::shared_ptr<const storage::Queryable> Pin() const override {
    // A state that was pinned during the resync is incomplete, so do not pin one.
    if (!resync_.CheckInSync().ok()) return storage::Queryable::Pin();
    return source_.Pin();
  }

  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context) const override {
    MR_TRY(resync_.CheckInSync());
    return source_.Select(selector, range, context);
  }
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const storage::ReadContext& context) const override {
    MR_TRY(resync_.CheckInSync());
    return source_.ReadMetadata(context);
  }
  absl::StatusOr<std::vector<std::string>> LookUpLabels(
      const storage::LabelLookup& lookup, const storage::ReadContext& context) const override {
    MR_TRY(resync_.CheckInSync());
    return source_.LookUpLabels(lookup, context);
  }

 private:
  const Resync& resync_;
  const storage::Queryable& source_;
};

}  // namespace

absl::StatusOr<bool> HasResyncMarker(io::FileSystem& fs, const std::string& dir) {
  const absl::Status found = fs.OpenForReading(io::JoinPath(dir, kResyncMarkerName)).status();
  if (!absl::IsNotFound(found)) MR_TRY(found);
  return found.ok();
}

absl::Status WriteResyncMarker(io::FileSystem& fs, const std::string& dir) {
  ByteBuffer contents;
  kResyncMarkerFormat.PutHeader(contents);
  return io::ReplaceFile(fs, dir, kResyncMarkerName, contents.view());
}

absl::StatusOr<std::unique_ptr<Resync>> Resync::Open(io::FileSystem& fs, const std::string& dir,
                                                     ResyncOptions options) {
  MR_TRY(io::MakeDirs(fs, dir));
  // A data directory that another server has open must not be marked.
  MR_ASSIGN(const std::unique_ptr<io::FileLock> lock, fs.Lock(dir));
  MR_ASSIGN(const std::vector<io::DirEntry> entries, fs.List(dir));
  const auto has = [&](std::string_view name) {
    return std::ranges::find(entries, name, &io::DirEntry::name) != entries.end();
  };
  const bool starts = options.start || (options.start_if_new && !has(kManifestName));
  if (has(kResyncMarkerName)) {
    MR_TRY(fs.SyncDir(dir));  // The process that made the file may have been killed before this.
  } else if (starts) {
    MR_TRY(WriteResyncMarker(fs, dir));
  }
  auto resync =
      std::make_unique<Resync>(fs, dir, starts || has(kResyncMarkerName), options.metrics);
  resync->check_is_current_ = std::move(options.check_is_current);
  return resync;
}

Resync::Resync(io::FileSystem& fs, std::string dir, bool is_resyncing, MetricRegistry* registry)
    : fs_(fs),
      dir_(std::move(dir)),
      is_resyncing_(is_resyncing),
      metric_(registry, {"millrace_refilling", "1 while the node takes writes but refuses reads."},
              [this] { return is_resyncing_ || has_gap_ ? 1.0 : 0.0; }) {}

absl::Status Resync::FindInheritedMarker() {
  MR_ASSIGN(is_resyncing_, HasResyncMarker(fs_, dir_));
  return absl::OkStatus();
}

absl::Status Resync::CheckInSync() const {
  if (check_is_current_) MR_TRY(check_is_current_());
  if (!is_resyncing_) {
    if (!has_gap_) return absl::OkStatus();
    return absl::UnavailableError(
        "this node is refilling from its peers, and answers no reads until it has what they have");
  }
  return absl::UnavailableError(
      "this node is refilling, and answers no reads until POST /-/whole says that it has all data");
}

std::unique_ptr<storage::Queryable> Resync::Guard(const storage::Queryable& source) const {
  return std::make_unique<InSyncQueryable>(*this, source);
}

absl::Status Resync::Finish(Db& db) {
  const MutexLock lock(finish_mutex_);
  if (!is_resyncing_) return absl::OkStatus();
  MR_TRY(db.Flush());  // The WAL's last second may not be synced yet.
  MR_TRY(io::RemoveIfPresent(fs_, io::JoinPath(dir_, kResyncMarkerName)));
  MR_TRY(fs_.SyncDir(dir_));
  is_resyncing_ = false;
  Log(LogLevel::kInfo, "the refill is over; answering reads");
  return absl::OkStatus();
}

}  // namespace millrace::db
