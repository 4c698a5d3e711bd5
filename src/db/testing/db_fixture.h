#pragma once

#include "base/testing/status_matchers.h"
#include "db/testing/test_db.h"

namespace millrace::db {

// For TEST_F: a database that is not open yet.
class DbTest : public ::testing::Test {
 protected:
  static constexpr Timestamp kNow = TestDb::kStart;

  // `count` samples from `first` on, whose values do not compress.
  static Points Noise(Timestamp first, int64_t step_ms, int count) {
    std::mt19937_64 random(first);
    Points points;
    for (int i = 0; i < count; ++i)
      points.emplace_back(first + i * step_ms, static_cast<double>(random() >> 11));
    return points;
  }

  TestDb db;
};

}  // namespace millrace::db
