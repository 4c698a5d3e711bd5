#pragma once

#include <map>
#include <string>
#include <vector>

#include "db/catalog/manifest.h"
#include "db/db.h"

namespace millrace::peers {

// Finds a database's damaged blocks, which its cached digests would not show. It checks each block
// after a start and then weekly, a few at a time, and at once if a read has met damage in it. For
// one thread at a time.
class Scrubber {
 public:
  explicit Scrubber(db::Db& db) : db_(db) {}

  // Returns the damaged blocks among those that are due.
  absl::StatusOr<std::vector<db::BlockEntry>> FindDamage(int64_t now_ms);

  db::Db& db() { return db_; }

 private:
  db::Db& db_;
  std::map<std::string, int64_t> sound_at_ms_;
  int64_t paused_until_ms_ = kMinTime;
};

}  // namespace millrace::peers
