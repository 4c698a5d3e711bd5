#include "storage/transfer/import.h"

#include <map>

#include <gtest/gtest.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "storage/testing/model_store.h"
#include "storage/transfer/export.h"
#include "storage/transfer/import_group.h"
#include "storage/transfer/table_columns.h"

namespace millrace::storage {
namespace {

// Keeps the last value of each time, and rejects negative times.
class ScriptedAppender final : public Appender {
 public:
  void Write(WriteBatch& batch, Done done) override {
    WriteResult result = {.status = answers[writes++]};
    largest_batch = std::max(largest_batch, batch.rows.size());
    for (size_t row = 0; result.status.ok() && row < batch.rows.size(); ++row) {
      const Timestamp time = batch.rows.times[row];
      if (time < 0) {
        result.rejections.Add(RejectionCause::kTooOld, [] { return "too old"; },
                              {batch.rows.series[row], time});
        continue;
      }
      values[time] = batch.rows.values[row];
      ++result.floats;
    }
    EXPECT_TRUE(batch.is_backfill);
    batch.Clear();
    done(std::move(result));
  }

  std::map<size_t, absl::Status> answers;  // By the number of the write.
  size_t writes = 0;
  size_t largest_batch = 0;
  std::map<Timestamp, FloatBits> values;
};

// Row i is line i + 1, and has the value i.
absl::Status ImportTimes(Importer& importer, const std::vector<Timestamp>& times) {
  const Labels labels = LabelsOf("up");
  for (size_t i = 0; i < times.size(); ++i) {
    if (importer.is_full() && !importer.Flush().ok()) break;
    importer.AddFloat(i + 1, importer.AddSeries(labels.view()), times[i], i);
  }
  return importer.Finish();
}

TEST(Importer, BoundsItsBatchesAndFindsTheLinesOfTheSinksRejections) {
  ScriptedAppender sink;
  Importer importer(sink, {.batch_rows = 2});
  importer.Refuse(9, [] { return "unreadable"; });
  ASSERT_OK(ImportTimes(importer, {1, 2, 3, -4, 5}));

  EXPECT_EQ(sink.largest_batch, 2);
  const ImportReport& report = importer.report();
  EXPECT_EQ(report.floats, 4);
  EXPECT_EQ(report.refused, 2);
  ASSERT_EQ(report.problems.size(), 2);
  EXPECT_EQ(report.problems[0].place, 4);
  EXPECT_EQ(report.problems[0].message, "too old");
  EXPECT_EQ(report.problems[1].place, 9);
}

TEST(Importer, CountsEveryRejectionButListsOnlyTheFirst) {
  ScriptedAppender sink;
  Importer importer(sink);
  for (uint64_t line = 500; line > 0; --line) importer.Refuse(line, [] { return "bad"; });
  EXPECT_EQ(importer.report().refused, 500);
  EXPECT_EQ(importer.report().problems.back().place, ImportReport::kMaxProblems);
}

TEST(Importer, TheLaterRowStillWinsAfterARetryAndIsCountedOnce) {
  ScriptedAppender sink;
  sink.answers[0] = absl::UnavailableError("busy");
  Importer importer(sink, {.batch_rows = 1, .wait_to_retry = [](int) { return true; }});
  ASSERT_OK(ImportTimes(importer, {7, 7, 7}));
  EXPECT_EQ(sink.values[7], 2);
  EXPECT_EQ(importer.report().floats, 3);
}

TEST(Importer, EndsWithTheSinksErrorWhenItMayNotWaitLonger) {
  ScriptedAppender sink;
  for (size_t write = 1; write < 9; ++write) sink.answers[write] = absl::UnavailableError("busy");
  const auto twice = [](int failures) { return failures <= 2; };
  Importer importer(sink, {.batch_rows = 1, .batches_in_flight = 1, .wait_to_retry = twice});
  EXPECT_EQ(ImportTimes(importer, {1, 2, 3, 4}), absl::UnavailableError("busy"));
  EXPECT_EQ(sink.writes, 4);
  EXPECT_EQ(importer.report().floats, 1);
}

TEST(Importer, CountsWhatIsHeldAfterOverwritesInAnyOrder) {
  std::mt19937_64 random(1);
  std::vector<Timestamp> times(200'000);
  for (Timestamp& time : times) time = static_cast<Timestamp>(random() % 300'000);
  ScriptedAppender sink;
  SampleLedger ledger("", nullptr, /*part_rows=*/50'000);
  Importer importer(sink, {.ledger = &ledger});
  ASSERT_OK(ImportTimes(importer, times));
  EXPECT_EQ(importer.report().held(), sink.values.size());
  EXPECT_EQ(importer.report().overwritten, times.size() - sink.values.size());
  EXPECT_EQ(importer.report().refused, importer.report().overwritten);
}

TEST(Importer, TheSameSampleTwiceIsNoFaultHoweverItsLabelsAreOrdered) {
  ScriptedAppender sink;
  SampleLedger ledger("");
  Importer importer(sink, {.ledger = &ledger});
  std::vector<LabelView> labels = {{"__name__", "up"}, {"a", "b"}};
  importer.AddFloat(1, importer.AddSeries(labels), 5, 1);
  labels = {{"a", "b"}, {"c", ""}, {"__name__", "up"}};
  importer.AddFloat(2, importer.AddSeries(labels), 5, 1);
  ASSERT_OK(importer.Finish());
  EXPECT_EQ(importer.report().held(), 1);
  EXPECT_EQ(importer.report().repeated, 1);
  EXPECT_EQ(importer.report().refused, 0);
}

TEST(SampleLedger, KeepsItsTablesWithinTheBudgetAndStillFindsEveryOverwrite) {
  constexpr size_t kSeries = 20'000;
  for (const size_t limit : {1 << 20, 1 << 10}) {
    MemoryBudget memory(limit, "the limit");
    ScriptedAppender sink;
    SampleLedger ledger("", &memory);
    Importer importer(sink, {.ledger = &ledger});
    for (size_t i = 0; i < 2 * kSeries; ++i) {
      const Labels labels = LabelsOf(Cat("m", i % kSeries));
      importer.AddFloat(i + 1, importer.AddSeries(labels.view()), 5, i);
    }
    const absl::Status status = importer.Finish();
    if (limit == 1 << 10) {
      EXPECT_THAT(status, FailsWith(absl::StatusCode::kOutOfRange, "overwritten rows"));
      continue;
    }
    ASSERT_OK(status);
    EXPECT_EQ(importer.report().overwritten, kSeries);
    EXPECT_GT(memory.used(), 0);
    EXPECT_LE(memory.used(), limit / 2);
  }
}

TEST(ImportGroup, CountsWhatLaterFilesOverwroteRepeatedOrMadeExpire) {
  ScriptedAppender sink;
  const ImportRetention retention = {[](LabelsView) { return 100; },
                                     [&sink] {
                                       return TimeRange{kMinTime, sink.values.rbegin()->first};
                                     }};
  ImportGroup group("", nullptr);
  const auto import_file = [&](const char* name, const std::vector<Timestamp>& times) {
    ImporterOptions options;
    EXPECT_OK(group.StartFile(name, retention, options));
    Importer importer(sink, options);
    EXPECT_OK(ImportTimes(importer, times));
    return importer.report().refused;
  };
  EXPECT_EQ(import_file("a", {1, 50, 60, 70, 70}), 1);
  EXPECT_EQ(import_file("b", {120, 50, 80, 60}), 0);

  const ImportReport report = Must(group.Finish(retention, /*allows_overwrites=*/false));
  EXPECT_EQ(report.held(), 5);
  EXPECT_EQ(report.expired, 1);
  EXPECT_EQ(report.repeated, 1);
  EXPECT_EQ(report.overwritten, 2);
  ASSERT_EQ(report.problems.size(), 2);
  EXPECT_TRUE(report.problems[0].is_expired);
  EXPECT_EQ(report.problems[1].place, 3);
  EXPECT_THAT(report.problems[1].message, ::testing::HasSubstr("line 4 of \"b\""));
}

TEST(FindColumn, PrefersGreptimesNameThenTheExactSpelling) {
  using Names = std::vector<std::string_view>;
  EXPECT_EQ(Must(FindValueColumn(Names{"value", "greptime_value"}, {})), 1);
  EXPECT_EQ(Must(FindValueColumn(Names{"Value", "value"}, {})), 1);
  EXPECT_EQ(Must(FindTimeColumn(Names{"timestamp", "WHEN"}, {.time_column = "when"})), 1);
  EXPECT_THAT(FindValueColumn(Names{"Value", "VALUE"}, {}),
              FailsWith(absl::StatusCode::kInvalidArgument, "value_column"));
}

TEST(SelectAny, GivesASeriesThatSeveralSelectorsMatchOnce) {
  std::mt19937_64 random(1);
  const ModelStore store(RandomContents(random, 30, {0, 10'000}));
  const std::vector<Selector> selectors = {Selector(), SelectorOf(R"({__name__=~".+"})")};
  EXPECT_EQ(Must(ReadContents(*Must(SelectAny(store, selectors, {}, {})))),
            Must(ReadContents(store)));
}

}  // namespace
}  // namespace millrace::storage
