#pragma once

#include <memory>

#include "shipping/log_writer.h"

namespace millrace::shipping {

// Prepares a data directory for Db::Open(), and returns its writer of the bucket's log.
//
//   the directory            the bucket      result
//   is empty                 is empty        a new store
//   is empty                 has a store     the directory gets its manifest and WAL, but no block
//   has a store              is empty        the store will be uploaded
//   is the bucket's writer   has its store   it goes on; if the bucket is away, without a claim yet
//
// Anything else is refused, and so is a bucket whose writer is alive. Finding that out takes up to
// three of its intervals, unless it stopped cleanly or used this directory.
absl::StatusOr<std::unique_ptr<LogWriter>> JoinBucket(const ShippingEnvironment& environment,
                                                      const ShippingOptions& options);

}  // namespace millrace::shipping
