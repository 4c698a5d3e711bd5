#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "base/periodic_task.h"
#include "db/cache/block_store.h"
#include "server/serve.h"
#include "shipping/shipper.h"

namespace millrace::server {

// The bucket of --objstore.config-file, its cache, and the threads that ship to it. It outlives the
// database. The calls come in the order below.
class BucketLink {
 public:
  // Uploads blocks for as long as it lives, which must not be longer than the database does.
  class Uploads {
   public:
    Uploads(shipping::Shipper& shipper, db::Db& db)
        : task_("upload",
                [this, &shipper, &db] { return shipper.Upload(db, {.cancelled = &stopping_}); }) {}
    ~Uploads() { stopping_ = true; }

   private:
    std::atomic<bool> stopping_ = false;
    const PeriodicTask task_;
  };

  // Returns null without that flag. Sends no request, and points `options` to its parts.
  static absl::StatusOr<std::unique_ptr<BucketLink>> Open(ServeOptions& options,
                                                          MetricRegistry& registry);
  ~BucketLink() { stopping_ = true; }

  // Before Db::Open(). It may wait most of a minute for an earlier writer.
  absl::Status Join();
  std::unique_ptr<Uploads> StartUploads(db::Db& db) {
    return std::make_unique<Uploads>(*shipper_, db);
  }
  // After the last write and the end of the uploads. Finish() has the same deadline.
  void CatchUp(db::Db& db, std::chrono::steady_clock::time_point deadline);
  // After the database has closed. Returns an error if the bucket lacks some of its data.
  absl::Status Finish();

 private:
  std::unique_ptr<objstore::Bucket> bucket_;
  std::unique_ptr<db::BlockStore> blocks_;
  std::unique_ptr<shipping::Shipper> shipper_;
  std::chrono::steady_clock::time_point deadline_;
  std::atomic<bool> stopping_ = false;
  const std::shared_ptr<TaskPause> pause_ = std::make_shared<TaskPause>();
  std::unique_ptr<PeriodicTask> ship_task_;
};

}  // namespace millrace::server
