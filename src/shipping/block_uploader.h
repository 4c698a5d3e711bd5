#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/mutex.h"
#include "db/catalog/manifest.h"
#include "shipping/options.h"

namespace millrace::shipping {

// Copies a data directory's blocks to the bucket.
class BlockUploader {
 public:
  struct Pending {
    uint64_t blocks = 0;
    uint64_t bytes = 0;
  };

  // `sent_bytes` must outlive it.
  BlockUploader(const ShippingEnvironment& environment, const ShippingOptions& options,
                CounterMetric& sent_bytes)
      : environment_(environment), options_(options), sent_bytes_(sent_bytes) {}

  // Counts these as uploaded until the bucket has been listed.
  void Assume(const db::Manifest& manifest);
  // Sends the blocks that the bucket lacks, whose files must stay meanwhile. For the log's writer
  // only, and for one thread at a time.
  absl::Status Upload(const db::Manifest& manifest, const objstore::CallContext& context);

  // Thread-safe.
  Pending CountPending(const db::Manifest& manifest) const;

 private:
  absl::Status TakeStock(const db::Manifest& manifest, const objstore::CallContext& context);
  absl::Status Send(const db::BlockEntry& block, const objstore::CallContext& context);

  const ShippingEnvironment environment_;
  const ShippingOptions& options_;
  CounterMetric& sent_bytes_;
  bool has_listed_ = false;
  mutable Mutex mutex_;  // Never held during I/O.
  std::set<std::string> uploaded_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::shipping
