#pragma once

#include <algorithm>

#include "base/testing/status_matchers.h"
#include "shipping/testing/test_node.h"

namespace millrace::shipping {

// Two machines with empty disks, and an empty bucket.
class BucketFixture : public testing::Test {
 protected:
  static constexpr Timestamp kStart = db::TestDb::kStart;

  size_t CountObjects(std::string_view prefix) const {
    return std::ranges::count_if(
        bucket.objects(), [&](const auto& object) { return object.first.starts_with(prefix); });
  }
  // Starts the second machine at the first one's time.
  absl::Status StartSecond() {
    second.db.clock.Advance(first.db.clock.NowMs() - second.db.clock.NowMs());
    return second.Start();
  }

  objstore::SimBucket bucket{1};
  TestNode first{bucket, 1};
  TestNode second{bucket, 2};
};

}  // namespace millrace::shipping
