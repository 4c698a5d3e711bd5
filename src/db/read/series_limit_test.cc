#include "base/text.h"
#include "db/testing/db_fixture.h"
#include "storage/dedup/replicas.h"
#include "storage/lookup.h"

namespace millrace::db {
namespace {

class ListedSeries : public DbTest {
 protected:
  // Ends in "more" if the list is cut short.
  std::vector<std::string> List(const std::vector<Selector>& selectors, size_t limit,
                                bool joins = true, TimeRange range = {},
                                const storage::ReadContext& context = {}) {
    const std::shared_ptr<const storage::Queryable> pinned = db->Pin();
    const std::unique_ptr<storage::Queryable> joined = joiner_.Join(*pinned);
    std::vector<std::string> listed;
    const auto add = [&](LabelsView labels) {
      listed.push_back(FormatLabels(labels));
      return absl::OkStatus();
    };
    if (Must(storage::ListSeries(joins ? *joined : *pinned, selectors, range, limit, context, add)))
      listed.emplace_back("more");
    return listed;
  }

  void WritePods(int count, Timestamp time) {
    storage::StoreContents contents;
    for (int pod = 0; pod < count; ++pod)
      contents.merge(ContentsOf(Cat("m{pod=\"", 100'000 + pod, "\"}"), {{time, 1}}));
    ASSERT_OK(WriteAndWait(*db, contents).status);
  }

 private:
  const storage::ReplicaJoiner joiner_{{"replica"}};
};

TEST_F(ListedSeries, WithALimitAreTheFirstOfAll) {
  std::mt19937_64 random(1);
  ASSERT_OK(db.Open());
  for (int part = 0; part < 3; ++part) {
    ASSERT_OK(db->Flush());
    storage::StoreContents contents;
    for (int i = 0; i < 1500; ++i) {
      std::string labels = Cat("m", random() % 2, "{job=\"", random() % 3, "\"");
      if (random() % 50 != 0) labels += Cat(",pod=\"", random() % 200, "\"");
      if (part > 0 && random() % 8 != 0) labels += Cat(",replica=\"", random() % 2, "\"");
      if (random() % 2 == 0) labels += Cat(",zone=\"", random() % 2, "\"");
      contents.merge(
          ContentsOf(labels + "}", {{kNow - static_cast<int64_t>(1 + random() % 9) * kHourMs, 1}}));
    }
    ASSERT_OK(WriteAndWait(*db, contents).status);
  }
  // So that hundreds of the first series turn out to be absent.
  ASSERT_OK(db->Delete({SelectorOf(R"(m0{job="0"})")}, {}));
  const std::vector<std::vector<Selector>> requests = {
      {SelectorOf(R"({job!=""})")},
      {SelectorOf("m1")},
      {SelectorOf(R"({zone="1"})"), SelectorOf(R"({job="2"})")}};
  for (const std::vector<Selector>& selectors : requests) {
    for (const bool joins : {false, true}) {
      for (const TimeRange range : {TimeRange(), TimeRange{.min = kNow - 6 * kHourMs}}) {
        const std::vector<std::string> all = List(selectors, SIZE_MAX, joins, range);
        EXPECT_EQ(List(selectors, all.size(), joins, range), all);
        for (const int limit : {1, 25}) {
          std::vector<std::string> expected(all.begin(), all.begin() + limit);
          expected.emplace_back("more");
          EXPECT_EQ(List(selectors, limit, joins, range), expected);
        }
      }
    }
  }
}

TEST_F(ListedSeries, WithALimitNeedNoRoomToSortTheHead) {
  ASSERT_OK(db.Open());
  WritePods(10'000, kNow);
  MemoryBudget budget(64 << 10, "--the-flag");
  EXPECT_THAT(db->Select(SelectorOf("m"), {}, {.memory = &budget}),
              FailsWith(absl::StatusCode::kOutOfRange, "--the-flag"));
  EXPECT_THAT(List({SelectorOf("m")}, 1, true, {}, {.memory = &budget}),
              testing::ElementsAre(R"(m{pod="100000"})", "more"));
}

TEST_F(ListedSeries, WithALimitReadOnlyTheFirstPagesOfEachBlock) {
  ASSERT_OK(db.Open());
  for (const Timestamp time : {kNow - kDayMs, kNow}) {
    WritePods(20'000, time);
    ASSERT_OK(db->Flush());
  }
  const auto reads_for = [&](size_t limit) {
    EXPECT_OK(db.Open());
    const uint64_t before = db.fs.counters().calls;
    EXPECT_EQ(List({SelectorOf("m")}, limit).front(), R"(m{pod="100000"})");
    return db.fs.counters().calls - before;
  };
  EXPECT_LE(reads_for(10), 2 * 8);
  EXPECT_GE(reads_for(SIZE_MAX), 2 * 40);
}

}  // namespace
}  // namespace millrace::db
