#include <tuple>

#include "peers/store/write_gate.h"
#include "peers/testing/pair_fixture.h"
#include "storage/write_stats.h"

namespace millrace::peers {
namespace {

TEST_F(Pair, ARepairTellsOfTheSamplesThatItStoresAndOfWhoseTheyAre) {
  using Notice = std::tuple<std::string, TimeRange, bool>;
  std::vector<Notice> heard;
  cluster[0].options.on_repaired_series = [&](LabelsView series, TimeRange times, bool recorded) {
    heard.emplace_back(LabelValue(series, kMetricNameLabel), times, recorded);
  };
  cluster[1].options.is_recorded = [](LabelsView series) {
    return LabelValue(series, kMetricNameLabel) != "sent";
  };
  ASSERT_OK(cluster.StartAll());
  b().Put("kept", {{kOld, 2}});
  cluster.Advance(kSecondMs);
  for (const char* name : {"changed", "equal", "kept"}) a().Put(name, {{kOld, 1}, {kOld + 1, 1}});
  cluster.Advance(kSecondMs);
  b().Put("changed", {{kOld, 1}, {kOld + 1, 2}, {kOld + 2, 2}});
  for (const char* name : {"equal", "sent"}) b().Put(name, {{kOld, 1}});
  Heal();
  EXPECT_EQ(heard, std::vector<Notice>(
                       {{"changed", {kOld + 1, kOld + 2}, true}, {"sent", {kOld, kOld}, false}}));
}

TEST(WriteGate, ARefusalIsAWaitOfOldSamplesAndNoFailure) {
  WriteGate gate;
  const WriteGate::Hold hold(gate, {10, 20});
  storage::SampleRows rows;
  rows.AddFloat(0, 15, 0);
  const absl::Status refusal = gate.Enter(rows).status();
  EXPECT_TRUE(absl::IsUnavailable(refusal));
  EXPECT_TRUE(storage::IsBackfillWait(refusal));
}

}  // namespace
}  // namespace millrace::peers
