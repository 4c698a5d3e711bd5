#pragma once

// A small data directory with every kind of data: blocks in two partitions, a block of late writes
// over one of them, a tombstone, and a WAL that is not flushed. It is what tests/fixtures/ holds,
// so its contents must not change.

#include "db/testing/test_db.h"

namespace millrace::db {

// `db` is new, and is left closed.
absl::Status WriteSampleFolder(TestDb& db);

// What reading all of it gives.
storage::ModelStore SampleFolderContents();

// Copies a directory between file systems, durably.
void CopyFolder(io::FileSystem& from_fs, const std::string& from, io::FileSystem& to_fs,
                const std::string& to);

}  // namespace millrace::db
