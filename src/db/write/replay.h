#pragma once

// Rebuilds heads from the WAL, with the decoder and the step that live writes use.

#include <optional>
#include <string>
#include <vector>

#include "db/write/head_images.h"
#include "db/write/logged_head.h"

namespace millrace::db {

class StoreFollower;

// The durable records that a start has found. Newer ones may be written meanwhile.
struct ReplaySource {
  io::FileSystem& fs;
  std::string data_dir;
  wal::WalPosition from;
  wal::WalPosition to;
  Generation first_generation = 0;  // Records of earlier heads are in blocks, and are skipped.
};

// Returns the heads, oldest first. One that has an image starts from that. If they and their flush
// need more than `max_bytes`, or one is full, each is returned with a null `head`: see
// ReplayInParts(). `follower` may be null. Returns DataLoss, with advice, if the WAL is damaged.
absl::StatusOr<std::vector<LoggedHead>> ReplayHeads(const ReplaySource& source, HeadImages& images,
                                                    StoreFollower* follower, uint64_t max_bytes);

// Replays a head that is too large for memory as several, which have different series, and take
// about `max_bytes` at most. Each needs at least one more reading of the WAL.
absl::Status ReplayInParts(
    const ReplaySource& source, const LoggedHead& logged, uint64_t max_bytes,
    absl::FunctionRef<absl::Status(std::shared_ptr<head::Head> part, bool is_last)> visit);

// Adds the record's new series to `index`, which belongs to the head of `generation`, and has
// `logged_series` from the records before. Returns DataLoss unless they get the record's ids.
absl::Status InternNextRecord(const WalRecord& record, Generation generation,
                              SeriesId logged_series, index::SeriesIndex& index);

// If `status` is DataLoss, adds how to go on.
absl::Status WithRepairHelp(const absl::Status& status, std::string_view data_dir);
// If `status` is an error, adds where the record that ends at `end` lies.
absl::Status WithWalPosition(const absl::Status& status, std::string_view data_dir,
                             wal::WalPosition end);

}  // namespace millrace::db
