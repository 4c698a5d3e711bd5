#include "server/memory_limit.h"

#include "base/testing/status_matchers.h"
#include "db/testing/test_db.h"

namespace millrace::server {
namespace {

TEST(ShareOutMemory, RefusesACgroupThatLeavesNoRoomForAWrite) {
  db::MemoryGuard guard(32 << 20);
  ServeOptions options;
  EXPECT_THAT(ShareOutMemory(guard, options),
              FailsWith(absl::StatusCode::kFailedPrecondition, "only 32MB"));
}

TEST(ShareOutMemory, GivesIndexesAShareOfTheLimitUnlessTheFlagSizesTheCache) {
  const auto cache_for = [](uint64_t limit, uint64_t flag) {
    db::MemoryGuard guard(limit);
    ServeOptions options;
    options.db.block_cache_bytes = flag;
    EXPECT_OK(ShareOutMemory(guard, options));
    const db::DbOptions& sized = options.db;
    return std::pair(sized.block_cache_bytes >> 20,
                     std::min(sized.block_cache_bytes, sized.block_cache_sample_bytes) >> 20);
  };
  EXPECT_THAT(cache_for(uint64_t{8} << 30, kFollowsMemory), testing::Pair(1024, 64));
  EXPECT_THAT(cache_for(512 << 20, kFollowsMemory), testing::Pair(64, 32));
  EXPECT_THAT(cache_for(64 << 20, kFollowsMemory), testing::Pair(4, 4));
  EXPECT_THAT(cache_for(uint64_t{8} << 30, 200 << 20), testing::Pair(200, 200));
}

TEST(MemoryWatch, CountsTheResultCache) {
  constexpr uint64_t kLimit = uint64_t{64} << 30;
  db::TestDb db;
  ASSERT_OK(db.Open());
  db::MemoryGuard guard(kLimit);
  const MemoryWatch watch(guard, *db, [] { return kLimit / 2; });
  EXPECT_LT(guard.headroom(), kLimit / 2);
}

}  // namespace
}  // namespace millrace::server
