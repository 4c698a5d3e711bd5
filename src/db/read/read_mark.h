#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "db/options.h"
#include "storage/change_log.h"
#include "storage/read.h"

namespace millrace::db {

// Identifies the samples that a pinned state shows. Unlike the state, it keeps no head in memory
// and no block on disk, and it may outlive the database.
struct ReadMark {
  std::shared_ptr<const storage::ChangeLog> log;  // Each opening of a database has its own.
  uint64_t sequence = 0;
  RetentionPolicy retention;
  Timestamp retention_reference = kMinTime;  // Age counts from here.
  Timestamp size_cutoff = kMinTime;          // The retention by size has dropped older samples.
  std::vector<TimeRange> damaged;            // The blocks in which a read may fail.
};

// Empty unless `pinned` is what Db::Pin() returned. Anything that wraps it may show other data.
std::optional<ReadMark> MarkOf(const storage::Queryable& pinned);

// Covers every time at which the two states may have different samples, in no order. Either may be
// the older. Flushes and compactions change no sample, and do not count.
std::vector<TimeRange> ChangesBetween(const ReadMark& a, const ReadMark& b);

}  // namespace millrace::db
