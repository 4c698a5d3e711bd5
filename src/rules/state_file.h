#pragma once

// The file RULES of a data directory: a small map from keys to bytes, kept as a log. The format is
// in docs/formats/rules.md.

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>

#include "base/metrics.h"
#include "base/mutex.h"
#include "io/file_system.h"

namespace millrace::rules {

// Thread-safe.
class StateFile {
 public:
  // `fs` must outlive it.
  StateFile(io::FileSystem& fs, std::string dir, MetricRegistry* registry);

  // Call it once, first. A missing file is an empty map, and none is made until there is something
  // to save. Returns false if records are lost that may have been synced.
  absl::StatusOr<bool> Load();

  // An absent key has the empty value.
  std::string Get(const std::string& key) const;
  // These two change only the memory.
  void Put(const std::string& key, std::string value);
  void KeepOnly(absl::FunctionRef<bool(const std::string&)> is_wanted);

  // After this, all earlier changes survive a kill. Both calls count and log their errors, and a
  // later call tries again.
  absl::Status Save() { return Write(/*syncs=*/false); }
  // The same for a power cut. Callers that wait share one sync.
  absl::Status Sync() { return Write(/*syncs=*/true); }
  // As Sync(), and leaves no earlier value in the file.
  absl::Status Compact();

 private:
  absl::Status Write(bool syncs);
  absl::Status TryToWrite(bool syncs) ABSL_EXCLUSIVE_LOCKS_REQUIRED(file_mutex_);

  io::FileSystem& fs_;
  const std::string dir_;

  Mutex file_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  // Null if the next write must replace the file.
  std::unique_ptr<io::WritableFile> file_ ABSL_GUARDED_BY(file_mutex_);
  uint64_t size_ ABSL_GUARDED_BY(file_mutex_) = 0;
  uint64_t compact_size_ ABSL_GUARDED_BY(file_mutex_) = 0;
  uint64_t synced_size_ ABSL_GUARDED_BY(file_mutex_) = 0;
  bool must_replace_ ABSL_GUARDED_BY(file_mutex_) = false;
  bool has_failed_ ABSL_GUARDED_BY(file_mutex_) = false;

  mutable Mutex mutex_;
  std::map<std::string, std::string> values_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> unsaved_ ABSL_GUARDED_BY(mutex_);

  CounterMetric failures_;
};

}  // namespace millrace::rules
