#include "db/inspect/growth_log.h"

#include "base/bytes.h"
#include "base/testing/status_matchers.h"
#include "io/sealed_file.h"
#include "io/testing/sim_file_system.h"

namespace millrace::db {
namespace {

TEST(GrowthLog, BeginsAgainIfItsFileHasAnImpossibleNumber) {
  const auto forecast = [](int64_t start_ms, int64_t bytes) {
    ByteBuffer body;
    for (const int64_t number : {start_ms, int64_t{0}, kDayMs, bytes}) PutSigned(body, number);
    io::SimFileSystem fs(/*seed=*/1);
    EXPECT_OK(io::WriteSealed(fs, ".", "GROWTH", {"MRGR", 1}, body.view()));
    return GrowthLog(fs, ".", {}).BytesPerDay(/*has_unflushed=*/false, kDayMs);
  };
  EXPECT_EQ(forecast(0, 1000), 1000);
  EXPECT_EQ(forecast(kMinTime, 1000), std::nullopt);
  EXPECT_EQ(forecast(0, INT64_MAX), std::nullopt);
}

}  // namespace
}  // namespace millrace::db
