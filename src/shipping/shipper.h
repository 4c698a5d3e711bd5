#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "db/catalog/store_follower.h"
#include "db/db.h"
#include "shipping/options.h"

namespace millrace::shipping {

struct ShippingState {
  enum class Phase : uint8_t { kStarting, kShipping, kCatchingUp, kFailing, kReplaced };

  Phase phase = Phase::kStarting;
  std::string error;
  int64_t lag_ms = 0;  // The age of the oldest change that a lost disk would lose.
  // These two are 0 if there is no point yet.
  int64_t last_point_ms = 0;
  int64_t oldest_point_ms = 0;
  uint64_t blocks = 0;
  uint64_t block_bytes = 0;
  uint64_t pending_blocks = 0;  // Not uploaded yet.
  uint64_t pending_bytes = 0;
};

// Keeps a bucket up to date with a database, and is all that puts and deletes objects there.
// Thread-safe. Its life:
//
//   Join()        before Db::Open(), which gets it as DbOptions::follower
//   Ship()        about once a second, until Finish(): WAL records, deletes, and signs of life
//   Upload()      the same from another thread, while the database is open: blocks, and sweeps
//   CatchUp()     before the database closes
//   Finish()      after it has closed
class Shipper : public db::StoreFollower {
 public:
  // Touches no file and sends no request.
  static std::unique_ptr<Shipper> Create(const ShippingEnvironment& environment,
                                         ShippingOptions options);

  // See shipping/join.h.
  virtual absl::Status Join() = 0;

  // These two do what is due. What fails is tried again later.
  virtual absl::Status Ship(const objstore::CallContext& context = {}) = 0;
  virtual absl::Status Upload(db::Db& db, const objstore::CallContext& context = {}) = 0;

  // Flushes and uploads if the last point needs that.
  virtual absl::Status CatchUp(db::Db& db, const objstore::CallContext& context = {}) = 0;
  // Ships the rest, and lets a successor start at once. Returns an error if the bucket lacks a
  // change.
  virtual absl::Status Finish(const objstore::CallContext& context = {}) = 0;

  // Never waits for I/O.
  virtual ShippingState state() const = 0;
};

}  // namespace millrace::shipping
