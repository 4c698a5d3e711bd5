#include "api/admin/bucket_status.h"

#include <array>

#include "api/envelope.h"
#include "db/cache/block_store.h"
#include "shipping/shipper.h"

namespace millrace::api {

http::Response DescribeBucket(const BucketParts& bucket) {
  JsonObject json;
  json.Bool("enabled", bucket.shipper != nullptr);
  if (bucket.shipper == nullptr) return ApiSuccess(json);
  static constexpr std::array kPhaseNames = {"starting", "shipping", "catching_up", "failing",
                                             "replaced"};
  const shipping::ShippingState state = bucket.shipper->state();
  const db::BlockStoreState cache = bucket.blocks->state();
  json.Text("bucket", bucket.name)
      .Text("state", kPhaseNames[static_cast<size_t>(state.phase)])
      .Text("error", state.error)
      .Json("lagSeconds", Cat(state.lag_ms / kSecondMs, ".",
                              absl::Dec(state.lag_ms % kSecondMs, absl::kZeroPad3)))
      .Number("lastShippedMs", state.last_point_ms)
      .Number("restorableSinceMs", state.oldest_point_ms)
      .Number("blocks", state.blocks)
      .Number("blockBytes", state.block_bytes)
      .Number("pendingBlocks", state.pending_blocks)
      .Number("pendingBytes", state.pending_bytes)
      .Json("cache", JsonObject()
                         .Number("localBytes", cache.local_bytes)
                         .Number("cachedBytes", cache.cached_bytes)
                         .Number("limitBytes", cache.limit_bytes)
                         .Number("remoteBytes", cache.remote_bytes)
                         .Number("remoteBlocks", cache.remote_blocks)
                         .Number("damagedBlocks", cache.damaged_blocks));
  return ApiSuccess(json);
}

}  // namespace millrace::api
