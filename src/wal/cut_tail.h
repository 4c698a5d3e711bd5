#pragma once

// A last sync that was damaged before a crash looks like a write that the crash has torn. Only the
// first was acknowledged, so the bytes of every torn tail are kept in a file of their own.

#include <string_view>

#include "wal/wal.h"

namespace millrace::wal {

// As in 0000000007.wal-8192-1c2d3e4f.tail: the segment, the offset, and the bytes' checksum.
inline constexpr std::string_view kCutTailSuffix = ".tail";

// Copies the tail durably to such a file in `dir`, the WAL's directory, and logs it. A full disk
// must not stop a start, so it is only logged.
absl::Status SaveCutTail(io::FileSystem& fs, std::string_view dir, const WalDamage& tail);

}  // namespace millrace::wal
