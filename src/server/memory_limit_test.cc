#include "server/memory_limit.h"

#include "base/testing/status_matchers.h"

namespace millrace::server {
namespace {

TEST(ShareOutMemory, RefusesACgroupThatLeavesNoRoomForAWrite) {
  db::MemoryGuard guard(32 << 20);
  ServeOptions options;
  EXPECT_THAT(ShareOutMemory(guard, options),
              FailsWith(absl::StatusCode::kFailedPrecondition, "only 32MB"));
}

}  // namespace
}  // namespace millrace::server
