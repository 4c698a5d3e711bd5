#include "rules/saved_time.h"

#include <gtest/gtest.h>

#include "model/serialization.h"
#include "rules/evaluation/alerts.h"
#include "rules/mending/ledger.h"

namespace millrace::rules {
namespace {

TEST(SavedTime, AnAlertWithAnImpossibleTimeIsMalformed) {
  constexpr int kTimes = 6;
  const auto count_alerts = [](int place, int64_t time) {
    ByteBuffer out;
    for (int i = 0; i < 2; ++i) PackLabels({}, out);
    PutFixed(out, 1.0);
    PutVarint(out, static_cast<uint8_t>(AlertState::kFiring));
    for (int i = 0; i < kTimes; ++i) PutSigned(out, i == place ? time : 0);
    return AlertSet::Decode(out.view()).all().size();
  };
  for (int place = 0; place < kTimes; ++place) {
    EXPECT_EQ(count_alerts(place, 100'000 * kDayMs), 1) << place;
    EXPECT_EQ(count_alerts(place, kMinTime + 1), 0) << place;
    EXPECT_EQ(count_alerts(place, kMaxTime), 0) << place;
  }
}

TEST(SavedTime, ALedgerWithAnImpossibleClaimIsMalformed) {
  const auto count_claims = [](TimeRange times) {
    return Ledger::Decode(Ledger{.claims = {{1, times}}}.Encode()).claims.size();
  };
  EXPECT_EQ(count_claims({-kDayMs, kDayMs}), 1);
  for (const TimeRange times : {TimeRange{kMinTime, -1}, {0, kMaxTime}, {2, 1}})
    EXPECT_EQ(count_claims(times), 0) << times.min;
}

}  // namespace
}  // namespace millrace::rules
