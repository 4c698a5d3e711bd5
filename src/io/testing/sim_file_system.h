#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "io/file_system.h"

namespace millrace::io {

struct SimCounters {
  uint64_t calls = 0;
  uint64_t bytes_written = 0;
  uint64_t bytes_read = 0;
  uint64_t files_opened = 0;  // Created ones too.
  uint64_t syncs = 0;         // Of files and directories.
  uint64_t injected_errors = 0;
};

// A file system in memory that promises no more than Linux does. Thread-safe. The same seed and the
// same calls give the same results. It starts with an empty root; "a", "./a" and "/a" are one path.
//
// A "call" is one of FileSystem, ReadableFile or WritableFile that returns a status. The next call
// is number 1.
class SimFileSystem final : public FileSystem {
 public:
  explicit SimFileSystem(uint64_t seed);
  ~SimFileSystem() override;

  // That call and all later ones fail, until PowerLoss() or KillProcess(). The first of them may
  // have done part of its work, or all. 0 cancels a cut that is still to come.
  void CutPowerAtCall(uint64_t call);
  bool power_is_cut() const;

  // That call fails with Internal, once. A write may be partial. After a failed Sync() the data
  // stays readable, but no later sync saves it. 0 cancels.
  void FailCall(uint64_t call);

  // Reboots. Each unsynced sector and each unsynced change of a name is kept or lost, and a file
  // that grew may be short. Otherwise as KillProcess().
  void PowerLoss();
  // Releases locks, makes open files fail, and cancels planned faults. What was unsynced stays so.
  void KillProcess();

  // Files may take this many bytes in all. May be less than they take now.
  void SetCapacity(uint64_t bytes);
  uint64_t used_bytes() const;

  // From now on, Sync() and SyncDir() do nothing for paths that contain `text`. Empty turns it off.
  void IgnoreSyncs(std::string_view text);

  // These two are not calls, and what they do is durable.
  absl::Status FlipByte(std::string_view path, uint64_t offset, uint8_t mask = 0xff);
  // Copies what reads would see. Hard links become separate files. `to` must not exist.
  absl::Status CopyTree(std::string_view from, std::string_view to);

  SimCounters counters() const;

  absl::StatusOr<std::unique_ptr<WritableFile>> Create(std::string_view path) override;
  absl::StatusOr<std::unique_ptr<WritableFile>> OpenForWriting(std::string_view path) override;
  absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForReading(std::string_view path) override;
  absl::Status Rename(std::string_view from, std::string_view to) override;
  absl::Status Link(std::string_view existing, std::string_view added) override;
  absl::Status Remove(std::string_view path) override;
  absl::Status MakeDir(std::string_view dir) override;
  absl::StatusOr<std::vector<DirEntry>> List(std::string_view dir) override;
  absl::Status SyncDir(std::string_view dir) override;
  absl::StatusOr<std::unique_ptr<FileLock>> Lock(std::string_view dir) override;
  absl::StatusOr<DiskSpace> Space(std::string_view dir) override;

 private:
  struct Machine;
  class OpenFile;
  class DirLock;

  std::shared_ptr<Machine> machine_;  // Open files may outlive the file system.
};

}  // namespace millrace::io
