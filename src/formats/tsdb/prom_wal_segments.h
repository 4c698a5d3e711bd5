#pragma once

// The files of Prometheus's logs, and the records in them. Its tsdb/docs/format/wal.md has the
// layout.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/status.h"
#include "io/file_system.h"

namespace millrace::formats {

// One log: a `wal` directory with its newest checkpoint, or a `wbl`, which has the samples that
// came out of order. Its files are held open, at the size that they had then, so a running
// Prometheus may append to them or remove them.
class PromWalSegments {
 public:
  // `passed` counts towards bytes(). Returns DataLoss for a record that it cannot read. Any other
  // error ends the reading.
  using VisitRecord = absl::FunctionRef<absl::Status(std::string_view record, uint64_t passed)>;
  using NoteDamage = absl::FunctionRef<void(const absl::Status&)>;

  // A missing directory is an empty log.
  static absl::StatusOr<PromWalSegments> Open(io::FileSystem& fs, const std::string& dir);

  uint64_t bytes() const;

  // Visits the records, decompressed, from the oldest. After damage it goes on with the next intact
  // record. The newest file may end within a record, which Prometheus had not finished writing.
  absl::Status Read(VisitRecord visit, NoteDamage note) const;

 private:
  struct Segment {
    std::string path;
    std::shared_ptr<io::ReadableFile> file;  // Null for a gap in the numbers.
  };

  absl::Status AddSegments(io::FileSystem& fs, const std::string& dir,
                           std::optional<uint64_t> next);

  std::vector<Segment> segments_;
};

}  // namespace millrace::formats
