#include "db/write/wal_mark.h"

#include <charconv>
#include <vector>

#include <absl/strings/str_format.h>

#include "io/files.h"

namespace millrace::db {
namespace {

std::string WalMarkName(uint64_t segment) { return absl::StrFormat("WAL-%010d", segment); }

// In rising order. There are several only after a rename whose outcome was unknown, or a copy of
// one data directory over another.
absl::StatusOr<std::vector<uint64_t>> ListWalMarks(io::FileSystem& fs, std::string_view dir) {
  MR_ASSIGN(const std::vector<io::DirEntry> entries, fs.List(dir));
  std::vector<uint64_t> segments;
  for (const io::DirEntry& entry : entries) {
    const std::string_view digits = std::string_view(entry.name).substr(entry.name.find('-') + 1);
    uint64_t segment = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), segment);
    if (entry.name == WalMarkName(segment)) segments.push_back(segment);
  }
  return segments;
}

}  // namespace

absl::StatusOr<uint64_t> ReadWalMark(io::FileSystem& fs, std::string_view dir) {
  MR_ASSIGN(const std::vector<uint64_t> segments, ListWalMarks(fs, dir));
  return segments.empty() ? 0 : segments.back();
}

std::function<absl::Status(uint64_t)> WalMarkMover(io::FileSystem& fs, std::string dir,
                                                   uint64_t marked) {
  return [&fs, dir = std::move(dir), marked](uint64_t segment) mutable {
    if (segment == marked) return absl::OkStatus();
    const std::string path = io::JoinPath(dir, WalMarkName(segment));
    absl::Status moved = fs.Rename(io::JoinPath(dir, WalMarkName(marked)), path);
    if (absl::IsNotFound(moved)) moved = fs.Create(path).status();
    if (moved.ok()) marked = segment;
    return moved;
  };
}

absl::Status RemoveWalMark(io::FileSystem& fs, std::string_view dir) {
  MR_ASSIGN(const std::vector<uint64_t> segments, ListWalMarks(fs, dir));
  for (const uint64_t segment : segments)
    MR_TRY(fs.Remove(io::JoinPath(dir, WalMarkName(segment))));
  return fs.SyncDir(dir);
}

}  // namespace millrace::db
