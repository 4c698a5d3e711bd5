#include "server/bucket_link.h"

#include <algorithm>
#include <random>

#include "config/objstore_file.h"
#include "db/limits/memory_guard.h"

namespace millrace::server {
namespace {

// Even if requests took all of --web.shutdown-timeout.
constexpr std::chrono::seconds kLeastTimeToFinish(5);

absl::StatusOr<std::unique_ptr<objstore::Bucket>> OpenBucketOf(const ServeOptions& options) {
  MR_ASSIGN(const objstore::BucketConfig config,
            config::LoadObjstoreConfig(options.objstore_config_file));
  MR_TRY(objstore::CheckIsApart(config, options.db.dir));
  auto bucket = objstore::OpenBucket(config);
  MR_TRY(Annotate(bucket.status(), "--objstore.config-file"));
  return bucket;
}

}  // namespace

absl::StatusOr<std::unique_ptr<BucketLink>> BucketLink::Open(ServeOptions& options,
                                                             MetricRegistry& registry) {
  if (options.objstore_config_file.empty()) return nullptr;
  auto link = std::make_unique<BucketLink>();
  MR_ASSIGN(link->bucket_, OpenBucketOf(options));

  link->blocks_ = std::make_unique<db::BlockStore>(io::PosixFileSystem(), SystemClock(),
                                                   *link->bucket_, options.db);
  db::BlockStore* const blocks = link->blocks_.get();

  std::random_device random;
  shipping::ShippingOptions shipping = {.dir = options.db.dir,
                                        .interval_ms = options.ship_interval_ms,
                                        .grace_ms = options.db.retention_grace_ms,
                                        .tag = std::uniform_int_distribution<uint64_t>()(random),
                                        .metrics = &registry,
                                        .on_ship_due = [pause = link->pause_] { pause->Skip(); }};
  shipping.on_block_shipped = [blocks](const std::string& name) { blocks->MarkUploaded(name); };
  shipping.on_bucket_lost = [blocks](bool is_lost) { blocks->HoldFiles(is_lost); };
  shipping.max_backlog_bytes =
      std::min(shipping.max_backlog_bytes, options.db.memory->shares().wal_queue());
  link->shipper_ = shipping::Shipper::Create({io::PosixFileSystem(), SystemClock(), *link->bucket_},
                                             std::move(shipping));

  shipping::Shipper* const shipper = link->shipper_.get();
  options.db.block_store = blocks;
  options.db.follower = shipper;
  options.resync.check_is_current = [shipper] { return shipper->CheckIsWriter(); };
  options.api.bucket = {link->bucket_->name(), shipper, blocks};
  return link;
}

absl::Status BucketLink::Join() {
  MR_TRY(shipper_->Join());
  // Already during the replay, so that others see that this writer lives.
  const auto ship = [this] { return shipper_->Ship({.cancelled = &stopping_}); };
  ship_task_ = std::make_unique<PeriodicTask>("ship", ship, pause_);
  return absl::OkStatus();
}

void BucketLink::CatchUp(db::Db& db, std::chrono::steady_clock::time_point deadline) {
  // A request of that thread would hold up the calls below beyond their deadline.
  stopping_ = true;
  ship_task_.reset();
  deadline_ = deadline;
  if (const absl::Status status = shipper_->CatchUp(db, {deadline}); !status.ok())
    Log(LogLevel::kWarn, "cannot bring the bucket up to date", {{"err", status}});
}

absl::Status BucketLink::Finish() {
  stopping_ = true;
  ship_task_.reset();
  const auto soon = std::chrono::steady_clock::now() + kLeastTimeToFinish;
  return shipper_->Finish({shipper_->state().lag_ms > 0 ? std::max(deadline_, soon) : soon});
}

}  // namespace millrace::server
