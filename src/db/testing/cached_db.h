#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>

#include <absl/functional/function_ref.h>

#include "db/cache/block_store.h"
#include "db/testing/test_db.h"
#include "objstore/testing/sim_bucket.h"

namespace millrace::db {

// A TestDb with a simulated bucket, to which the test itself uploads. By default every uploaded
// block is evicted, and there is no scrub.
class CachedDb {
 public:
  CachedDb();
  ~CachedDb() { db.Close(); }

  // Also after a start, as if the shipper had confirmed the blocks again.
  void Open();
  // Uploads the blocks that are new, and ticks.
  void Upload();
  // Opens it with all the room of the disk for the cache, and none of what was fetched.
  void OpenCold();

  uint64_t requests() const { return bucket.counters().gets; }
  // How many times `read` waits for the bucket, one after another. Needs `has_threads`.
  int CountRoundTrips(absl::FunctionRef<void()> read);

  objstore::SimBucket bucket{/*seed=*/1};
  bool has_threads = false;
  TestDb db;
  std::unique_ptr<BlockStore> store;

 private:
  InlineExecutor inline_workers_;
  std::set<std::string> uploaded_;
};

}  // namespace millrace::db
