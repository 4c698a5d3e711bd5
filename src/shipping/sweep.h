#pragma once

// Finds the objects of a bucket that no restore point needs any more.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "shipping/membership.h"
#include "shipping/options.h"

namespace millrace::shipping {

struct Garbage {
  EntryId oldest;                 // The first point that is kept.
  std::vector<std::string> keys;  // To delete.
};

// For one thread at a time. It remembers what it has read, since objects never change.
class GarbageFinder {
 public:
  GarbageFinder(objstore::Bucket& bucket, const ShippingOptions& options)
      : bucket_(bucket), options_(options) {}

  // Keeps what is needed to restore any time from `cutoff_ms` on, but nothing before
  // `confirmed.point.oldest`. Blocks in `in_use`, or named after `named_by_ms`, stay too.
  //
  // The result holds only if no block is uploaded during the call, and the writer of `confirmed` is
  // still the highest after it.
  absl::StatusOr<Garbage> Find(const ShippedPoint& confirmed, int64_t cutoff_ms,
                               int64_t named_by_ms, std::set<std::string> in_use,
                               const objstore::CallContext& context);

 private:
  absl::Status AddBlocksOf(const std::set<EntryId>& manifests, std::set<std::string>& blocks,
                           const objstore::CallContext& context);

  objstore::Bucket& bucket_;
  const ShippingOptions& options_;
  std::set<EntryId> read_;                      // Manifests.
  std::map<std::string, EntryId> last_listed_;  // By block: the newest of those that lists it.
};

}  // namespace millrace::shipping
