#pragma once

#include <functional>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <string_view>

#include "db/cache/block_store.h"
#include "db/testing/test_db.h"
#include "objstore/testing/sim_bucket.h"
#include "shipping/restore_point.h"
#include "shipping/shipper.h"

namespace millrace::shipping {

// One machine's way to a bucket that others use too. For one thread.
class BucketRoute final : public objstore::Bucket {
 public:
  enum class Verb : uint8_t { kPut, kGet, kListAll, kListFirst, kDelete, kAbort };
  // Ways in which a bucket breaks its promises. A sound simulation must notice each.
  struct Lies {
    std::string loses;          // Puts of keys that contain this succeed, and store nothing.
    std::string keeps;          // Deletes of keys that contain this succeed, and remove nothing.
    bool hides_rivals = false;  // A short listing lacks what other machines have put.
  };

  explicit BucketRoute(objstore::Bucket& bucket) : Bucket(bucket.name()), bucket_(bucket) {}

  bool is_cut = false;
  Lies lies;
  // Runs before each call. Its error fails the call.
  std::function<absl::Status(Verb, std::string_view key)> before_call;
  // As S3 counts them: a listing takes one for each 1,000 keys. Deletes are free.
  uint64_t requests = 0;

 private:
  absl::Status Begin(Verb verb, std::string_view key);
  absl::Status DoPut(std::string_view key, const io::ReadableFile& file,
                     const objstore::CallContext&) override;
  absl::StatusOr<std::string> DoGet(std::string_view key, ByteRange range,
                                    const objstore::CallContext&) override;
  absl::StatusOr<std::vector<objstore::ObjectInfo>> DoList(
      std::string_view prefix, const objstore::CallContext& context) override {
    return DoListFirst(prefix, SIZE_MAX, context);
  }
  absl::StatusOr<std::vector<objstore::ObjectInfo>> DoListFirst(
      std::string_view prefix, size_t count, const objstore::CallContext&) override;
  absl::Status DoDelete(std::string_view key, const objstore::CallContext&) override;
  absl::Status DoAbortUploads(std::string_view prefix, const objstore::CallContext&) override;

  objstore::Bucket& bucket_;
  std::set<std::string, std::less<>> own_keys_;  // Only with `lies.hides_rivals`.
};

// A server with a simulated disk and clock, wired as `millrace serve` is. It keeps no local file
// that it may drop, so its reads show what the bucket has.
class TestNode {
 public:
  TestNode(objstore::Bucket& bucket, uint64_t seed);
  ~TestNode() { Kill(); }

  absl::Status Start(absl::FunctionRef<void()> before_replay = [] {});
  absl::Status Stop();
  // These end the process at once.
  void Kill();
  void LosePower();
  void LoseDisk();
  bool is_running() const { return is_running_; }

  // What each of the server's threads does once a second. Returns the first error.
  absl::Status Tick();
  // Ticks each second.
  absl::Status RunFor(int64_t ms);

  db::TestDb db;
  BucketRoute route;
  ShippingOptions options;
  std::unique_ptr<Shipper> shipper;

 private:
  void End(absl::FunctionRef<void()> end_database);

  bool is_running_ = false;
  InlineExecutor workers_;
  std::mt19937_64 random_;
  std::unique_ptr<db::BlockStore> blocks_;
};

// Restores the bucket's store into `into`, and opens that.
absl::StatusOr<RestoredPoint> RestoreInto(objstore::Bucket& bucket, int64_t time_ms,
                                          db::TestDb& into);

}  // namespace millrace::shipping
