#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>

#include "base/clock.h"
#include "base/metrics.h"
#include "io/file_system.h"
#include "model/time.h"
#include "objstore/bucket.h"

namespace millrace::shipping {

// Each must outlive what it is given to.
struct ShippingEnvironment {
  io::FileSystem& fs;
  const Clock& clock;
  objstore::Bucket& bucket;
};

struct ShippingOptions {
  std::string dir;                        // --storage.tsdb.path
  int64_t interval_ms = 15 * kSecondMs;   // --objstore.ship-interval
  int64_t grace_ms = 7 * kDayMs;          // How long a point can be restored.
  uint64_t max_backlog_bytes = 64 << 20;  // Of WAL records that wait in memory.
  size_t max_requests = 96;               // At once. With 1, no thread is started.
  uint64_t tag = 0;                       // Must be random, and new at each start.
  MetricRegistry* metrics = nullptr;

  std::function<void(int64_t ms)> sleep = [](int64_t ms) {
    std::this_thread::sleep_for(std::chrono::milliseconds(ms));
  };
  // Says that Shipper::Ship() has work before its time. It must not block.
  std::function<void()> on_ship_due = [] {};
  // Gets the blocks that every later writer will find in the bucket, some more than once.
  std::function<void(const std::string& name)> on_block_shipped = [](const std::string&) {};
  // Gets true while those blocks may be lost, so that their local files must stay. It must not
  // block.
  std::function<void(bool is_lost)> on_bucket_lost = [](bool) {};
};

}  // namespace millrace::shipping
