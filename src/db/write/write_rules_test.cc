#include "db/testing/db_fixture.h"

namespace millrace::db {
namespace {

// Whether one sample is rejected for that cause, with a message that has `text`.
::testing::AssertionResult RefusesOne(const storage::WriteResult& result,
                                      storage::RejectionCause cause, std::string_view text) {
  const std::string said = result.rejections.Describe();
  return ::testing::AssertionResult(result.status.ok() && result.rejections.total() == 1 &&
                                    result.rejections.count(cause) == 1 &&
                                    said.find(text) != std::string::npos)
         << result.status << said;
}

using WriteRules = DbTest;

TEST_F(WriteRules, ASampleTooFarAheadIsRefusedAndMovesNothing) {
  db.options.retention.keep_ms = kHourMs;
  ASSERT_OK(db.Open());
  const Timestamp last = kNow + 10 * kMinuteMs;
  const storage::WriteResult result = db.Write("up", {{last, 1}, {last + 1, 2}});
  EXPECT_TRUE(RefusesOne(result, storage::RejectionCause::kTooNew, "--write.max-future"));
  EXPECT_EQ(result.floats, 1);
  db.Put("up", {{kNow - kHourMs, 0}});
  EXPECT_EQ(db.Read("up"), Points({{kNow - kHourMs, 0}, {last, 1}}));
}

TEST_F(WriteRules, ASampleOutsideItsSeriesRetentionIsRefused) {
  db.options.retention = {.keep_ms = kDayMs, .rules = {{SelectorOf("brief"), kHourMs}}};
  ASSERT_OK(db.Open());
  db.Put("up", {{kNow, 1}});
  EXPECT_TRUE(RefusesOne(db.Write("up", {{kNow - kDayMs - 1, 1}, {kNow - kDayMs, 2}}),
                         storage::RejectionCause::kExpired, "--storage.tsdb.retention.time"));
  EXPECT_TRUE(RefusesOne(db.Write("brief", {{kNow - kHourMs - 1, 1}, {kNow - kHourMs, 2}}),
                         storage::RejectionCause::kExpired, "brief"));
}

TEST_F(WriteRules, TheLateWindowCountsFromTheNewestSample) {
  db.options.late_window_ms = kHourMs;
  ASSERT_OK(db.Open());
  const Timestamp newest = kNow - kDayMs;
  db.Put("up", {{newest, 1}});
  EXPECT_TRUE(RefusesOne(db.Write("up", {{newest - kHourMs - 1, 2}, {newest - kHourMs, 3}}),
                         storage::RejectionCause::kTooOld, "out-of-order-time-window"));
  EXPECT_EQ(db.Read("up"), Points({{newest - kHourMs, 3}, {newest, 1}}));
}

TEST_F(WriteRules, WithoutAWindowNoSampleIsTooLate) {
  ASSERT_OK(db.Open());
  db.PutAndFlush("up", {{kNow, 3}});
  db.PutAndFlush("up", {{kMinTime, 1}, {-1, 2}});
  EXPECT_EQ(db.Read("up"), Points({{kMinTime, 1}, {-1, 2}, {kNow, 3}}));
}

TEST_F(WriteRules, BadLabelsCostOnlyTheirOwnSeries) {
  db.options.label_limits = {.max_labels = 2, .max_label_bytes = 16};
  ASSERT_OK(db.Open());
  for (const auto& [labels, cause] : {std::pair{R"(up{a="1", b="2"})", "--write.max-labels"},
                                      {R"(up{a="0123456789abcdef"})", "--write.max-label-bytes"},
                                      {R"({a="1"})", "name"}}) {
    storage::StoreContents contents = ContentsOf(labels, {{kNow, 1}});
    contents.merge(ContentsOf("good", {{kNow, 2}}));
    EXPECT_TRUE(RefusesOne(WriteAndWait(*db, contents), storage::RejectionCause::kLabels, cause));
  }
  EXPECT_EQ(Must(storage::ReadContents(*db)), ContentsOf("good", {{kNow, 2}}));
}

TEST_F(WriteRules, ARefusedSampleLeavesNoSeriesBehind) {
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Write("up", {{kMaxTime, 1}}).rejections.total(), 1);
  EXPECT_EQ(db->stats().head_series, 0);
  EXPECT_EQ(db->stats().wal_bytes, 0);
  EXPECT_EQ(Must(db->Select({}, {}, {}))->size(), 0);
}

TEST_F(WriteRules, ARequestSentTwiceLeavesOneCopy) {
  ASSERT_OK(db.Open());
  const Points points = {{kNow - 1, 1}, {kNow, 2}};
  db.Put("up", points);
  db.PutAndFlush("up", points);
  db.Put("up", points);
  EXPECT_EQ(db.Read("up"), points);
}

TEST_F(WriteRules, TheLastWriteWinsAcrossHeadLogBlocksAndCompaction) {
  ASSERT_OK(db.Open());
  for (const double value : {4, 1, 3}) db.PutAndFlush("up", {{kNow, value}});
  EXPECT_EQ(db.Read("up"), Points({{kNow, 3}}));
  db.Put("up", {{kNow, 5}});
  db.Put("up", {{kNow, 2}});
  EXPECT_EQ(db.Read("up"), Points({{kNow, 2}}));
  db.LosePower();
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("up"), Points({{kNow, 2}}));
  ASSERT_OK(db->Flush());
  db.RunPeriodicTasks();
  EXPECT_EQ(db->stats().blocks, 1);
  EXPECT_EQ(db.Read("up"), Points({{kNow, 2}}));
}

TEST_F(WriteRules, MetadataAloneAndExemplarsAloneAreKept) {
  ASSERT_OK(db.Open());
  const std::vector<MetricMetadata> metadata = {{"up", MetricType::kGauge, "Is it up?", ""}};
  ASSERT_OK(WriteAndWait(*db, {}, metadata).status);
  ASSERT_OK(db->Flush());
  storage::ModelStore model;
  model["up"].exemplars = {{kNow, ToBits(1), LabelsOf(R"({trace_id="a"})")}};
  EXPECT_EQ(WriteAndWait(*db, model.contents).exemplars, 1);
  ASSERT_OK(db->Flush());
  ASSERT_OK(db.Open());
  EXPECT_EQ(Must(db->ReadMetadata({})), metadata);
  EXPECT_EQ(Must(storage::ReadContents(*db)), model.contents);
}

TEST_F(WriteRules, WaitingWritesShareOneSyncAndAreInvisibleBeforeIt) {
  ASSERT_OK(db.Open());
  db.Put("first", {{kNow, 0}});
  db.commits.Hold();
  int acknowledged = 0;
  for (const double value : {1, 2, 3}) {
    storage::BatchBuilder builder;
    AddContents(ContentsOf("up", {{kNow, value}}), builder);
    db->Write(builder.batch(),
              [&](const storage::WriteResult& result) { acknowledged += result.status.ok(); });
  }
  EXPECT_EQ(acknowledged, 0);
  EXPECT_EQ(db.Read("up"), Points());
  const uint64_t syncs = db.fs.counters().syncs;
  db.commits.Release();
  EXPECT_EQ(acknowledged, 3);
  EXPECT_EQ(db.fs.counters().syncs, syncs + 1);
  EXPECT_EQ(db.Read("up"), Points({{kNow, 3}}));
}

class WrongClock : public DbTest {
 protected:
  void SetUp() override {
    ASSERT_OK(db.Open());
    db.Put("up", {{kNow, 1}});
  }

  void ExpectTheClientToKeepItsBatch() {
    const Points batch = {{kNow - 2 * kHourMs, 1}, {kNow + kMinuteMs, 1}};
    EXPECT_THAT(db.Write("up", batch).status, FailsWith(absl::StatusCode::kUnavailable, "clock"));
    db.clock.Advance(kNow - db.clock.NowMs());
    db.Put("up", batch);
  }
};

TEST_F(WrongClock, ThatIsBehindAtAStartLosesNoWrite) {
  db.clock.Advance(-9 * kMinuteMs - kSecondMs);
  ASSERT_OK(db.Open());
  ExpectTheClientToKeepItsBatch();
}

TEST_F(WrongClock, ThatIsSetBackLosesNoWrite) {
  db.Put("up", {{kNow, 1}});
  db.clock.Advance(-kHourMs);
  ExpectTheClientToKeepItsBatch();
}

TEST_F(WrongClock, ThatWasNeverSetLosesNoWriteOfANewStore) {
  db.clock.Advance(-kNow);
  db.options.dir = "new";
  ASSERT_OK(db.Open());
  ExpectTheClientToKeepItsBatch();
}

TEST_F(WrongClock, ThatWasAheadIsForgottenWithTheSamplesOfThatTime) {
  db.clock.Advance(365 * kDayMs);
  db.Put("future", {{db.clock.NowMs(), 1}});
  db.clock.Advance(-365 * kDayMs);
  ASSERT_OK(db->Delete({SelectorOf("future")}, {}));
  ASSERT_OK(db->CleanTombstones());
  ASSERT_OK(db.Open());
  EXPECT_OK(db.Write("up", {{kNow + kHourMs, 1}}).status);
}

TEST_F(WrongClock, OfAClientIsStillItsOwnFault) {
  db.Put("up", {{kNow + 5 * kMinuteMs, 1}});
  db.Put("up", {{kNow, 1}});
  const storage::WriteResult result = db.Write("up", {{kNow + kHourMs, 1}});
  EXPECT_OK(result.status);
  EXPECT_EQ(result.rejections.count(storage::RejectionCause::kTooNew), 1);
}

}  // namespace
}  // namespace millrace::db
