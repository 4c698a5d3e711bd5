#pragma once

// An empty file, such as WAL-0000000007, whose name says that the WAL has reached that segment.
// Without it, a lost newest segment would look like a crash before that segment began. It lies
// beside the WAL's directory, so that it outlasts the loss of all of that too.
//
// It is renamed only once the segment's name is durable, so it is never ahead. The rename is not
// synced: after a power cut it may be behind, until the next start.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "io/file_system.h"

namespace millrace::db {

// The segment that the data directory's mark names, or 0 if it has none.
absl::StatusOr<uint64_t> ReadWalMark(io::FileSystem& fs, std::string_view dir);

// For WalOptions::on_segment. `marked` is from ReadWalMark(). `fs` must outlive the result.
std::function<absl::Status(uint64_t)> WalMarkMover(io::FileSystem& fs, std::string dir,
                                                   uint64_t marked);

// Durably. Call it before a new WAL takes the old one's place.
absl::Status RemoveWalMark(io::FileSystem& fs, std::string_view dir);

}  // namespace millrace::db
