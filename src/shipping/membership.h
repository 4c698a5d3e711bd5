#pragma once

// The file BUCKET of a data directory, which ties it to a bucket's log. The format is in
// docs/formats/bucket.md.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shipping/log_entry.h"

namespace millrace::shipping {

struct ShippedPoint {
  EntryId id;
  Point point;
  std::string manifest;  // As in the bucket.
};

struct Membership {
  // The last claim that was found to be the highest, and the last number that it used. A log with a
  // later number was written by another copy of this directory.
  WriterId writer;
  uint64_t last_number = 0;
  std::vector<WriterId> claims;  // Later ones, which may or may not have arrived.

  // Every later writer has this point or a newer one.
  std::optional<ShippedPoint> confirmed;

  bool is_downloading = false;  // The manifest and the WAL are not complete yet.
  bool is_replaced = false;     // Another directory has continued the store.
};

// Without the file, it is empty.
absl::StatusOr<Membership> LoadMembership(io::FileSystem& fs, std::string_view dir);
// Atomic.
absl::Status SaveMembership(io::FileSystem& fs, std::string_view dir, const Membership& membership);

}  // namespace millrace::shipping
