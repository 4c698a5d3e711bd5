#include "server/memory_limit.h"

#include <thread>

#include <absl/base/config.h>

#include "base/machine.h"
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

TEST(MemoryWatch, ReturnsFreeMemoryAlthoughItIsNotTight) {
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
  GTEST_SKIP() << "a sanitizer has its own allocator";
#endif
  db::TestDb db;
  ASSERT_OK(db.Open());
  db::MemoryGuard guard(uint64_t{64} << 30);
  const MemoryWatch watch(guard, *db, [] { return 0; });
  // 64 MiB, of which a few pieces stay, so that free() cannot shrink the heap.
  std::vector<std::string> pieces(2048, std::string(32 << 10, 'x'));
  const uint64_t wanted = ReadProcessMemory().anonymous_bytes - (48 << 20);
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (i % 16 != 15) std::string().swap(pieces[i]);
  }
  for (int i = 0; i < 1200 && ReadProcessMemory().anonymous_bytes > wanted; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_LE(ReadProcessMemory().anonymous_bytes, wanted);
}

TEST(PauseAfterTrim, GrowsWithTheCostWithinBounds) {
  EXPECT_EQ(PauseAfterTrim(std::chrono::microseconds(50)), std::chrono::seconds(2));
  EXPECT_EQ(PauseAfterTrim(std::chrono::milliseconds(20)), std::chrono::seconds(10));
  EXPECT_EQ(PauseAfterTrim(std::chrono::seconds(1)), std::chrono::minutes(1));
}

}  // namespace
}  // namespace millrace::server
