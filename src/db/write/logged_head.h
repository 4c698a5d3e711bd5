#pragma once

#include <cstdint>
#include <memory>

#include "db/write/wal_record.h"
#include "head/head.h"
#include "wal/wal.h"

namespace millrace::db {

// What the WAL has of one head so far.
struct LoggedHead {
  Generation generation = 0;
  std::shared_ptr<head::Head> head;
  // Those whose labels are logged. The head's index may have more, which have no samples.
  SeriesId series = 0;
  uint64_t records = 0;
  uint64_t bytes = 0;         // Of the records.
  uint64_t imaged_bytes = 0;  // The part of `bytes` that its image holds.
  wal::WalPosition end;       // After the last record. The committer does not keep it up to date.
};

}  // namespace millrace::db
