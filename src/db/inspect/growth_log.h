#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "db/catalog/manifest.h"

namespace millrace::db {

// How many bytes the blocks gained, by the wall clock and whatever the times of their samples. What
// a delete or retention frees does not count against that. Thread-safe.
//
// It is kept in the file GROWTH. Only the forecast depends on that, so no error is reported, and a
// file that cannot be read starts a new log.
class GrowthLog {
 public:
  // `fs` must outlive it.
  GrowthLog(io::FileSystem& fs, std::string dir, const Manifest& manifest);

  // Notes how the blocks have changed since the last call. For one thread at a time.
  void Observe(const Manifest& manifest, bool has_unflushed, int64_t now_ms);

  // Over the last day, or since the first write. Empty for the first hour, and until a flush.
  std::optional<double> BytesPerDay(bool has_unflushed, int64_t now_ms) const;

 private:
  struct Gain {
    int64_t time_ms = 0;
    int64_t bytes = 0;
  };

  void Load();
  std::string Encode() const;
  // Returns whether the log has changed.
  bool Add(Gain gain, bool has_data);

  io::FileSystem& fs_;
  const std::string dir_;
  std::vector<BlockEntry> observed_;

  mutable Mutex mutex_;
  // In time order. The first only marks when the log begins.
  std::deque<Gain> gains_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::db
