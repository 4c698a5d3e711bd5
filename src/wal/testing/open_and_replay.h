#pragma once

#include "base/status.h"
#include "wal/wal.h"

namespace millrace::wal {

// Opens a WAL and then visits all its records after `from`, as a database's start does.
inline absl::StatusOr<std::unique_ptr<Wal>> OpenAndReplay(io::FileSystem& fs, std::string_view dir,
                                                          WalPosition from,
                                                          const WalOptions& options,
                                                          WalVisitor replay) {
  WalPosition end = from;
  MR_ASSIGN(auto wal, Wal::Open(fs, dir, from, options, [&](std::string_view, WalPosition after) {
              end = after;
              return absl::OkStatus();
            }));
  if (end > from) MR_TRY(ReplayWal(fs, dir, from, end, replay));
  return wal;
}

}  // namespace millrace::wal
