#include "db/limits/disk_guard.h"

#include "base/log.h"
#include "base/text.h"
#include "io/files.h"

namespace millrace::db {
namespace {

constexpr std::string_view kReserveFileName = "RESERVE";
constexpr io::FileFormat kReserveFileFormat = {"MRRS", 1};
constexpr uint64_t kMaxReserveFileBytes = 512 << 10;
constexpr uint64_t kLargestReserveShare = 20;

}  // namespace

absl::Status DiskGuard::MakeReserveFile(uint64_t bytes) {
  const std::string path = io::JoinPath(dir_, kReserveFileName);
  fs_.Remove(path).IgnoreError();
  MR_ASSIGN(const std::unique_ptr<io::WritableFile> file, fs_.Create(path));
  ByteBuffer header;
  kReserveFileFormat.PutHeader(header);
  MR_TRY(file->Write(0, header.view()));
  return file->Allocate(std::max<uint64_t>(bytes, header.size()));
}

void DiskGuard::Refresh() {
  const MutexLock lock(mutex_);
  const absl::StatusOr<io::DiskSpace> space = fs_.Space(dir_);
  if (!space.ok()) return;  // If the disk is failing, the writes will report it.
  const uint64_t reserve = std::min(reserve_bytes_, space->total_bytes / kLargestReserveShare);
  {
    const MutexLock publishing(reading_mutex_);
    reading_ = {*space, reserve};
  }
  const bool low = space->free_bytes < reserve;
  spare_bytes_ = low ? 0 : space->free_bytes - reserve;
  if (low_.exchange(low) != low) {
    Log(low ? LogLevel::kError : LogLevel::kInfo,
        low ? "the disk is full: writes are refused until there is room"
            : "the disk has room again",
        {{"dir", dir_}, {"free_bytes", space->free_bytes}, {"reserve_bytes", reserve}});
  }
  if (!low && !has_reserve_file_)
    has_reserve_file_ = MakeReserveFile(std::min(kMaxReserveFileBytes, reserve / 4)).ok();
}

absl::Status DiskGuard::AdmitWrite() const {
  if (!low_) return absl::OkStatus();
  return WithDiskFullHelp(absl::ResourceExhaustedError(
      "the disk is full: less than the reserve is free (--storage.tsdb.disk-reserve)"));
}

absl::Status WithDiskFullHelp(const absl::Status& status) {
  if (!absl::IsResourceExhausted(status)) return status;
  return absl::ResourceExhaustedError(
      Cat(status.message(),
          "; a shorter retention frees space only after its grace period, or at a start with "
          "--storage.tsdb.retention.end-grace"));
}

bool DiskGuard::FreeReserveFile() {
  const MutexLock lock(mutex_);
  has_reserve_file_ = false;
  // Some file systems give the space back only once the removal is durable.
  return fs_.Remove(io::JoinPath(dir_, kReserveFileName)).ok() && fs_.SyncDir(dir_).ok();
}

}  // namespace millrace::db
