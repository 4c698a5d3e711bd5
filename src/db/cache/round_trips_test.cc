#include <random>

#include "base/text.h"
#include "block/testing/test_block.h"
#include "db/testing/cached_db.h"

namespace millrace::db {
namespace {

constexpr int kBlocksOfYear = 12;
constexpr Timestamp kYearStart = TestDb::kStart - 400 * kDayMs;

// Only the series of one selector, since block::ReadFolded() asks for all.
class OnlyMetric final : public storage::Queryable {
 public:
  explicit OnlyMetric(const Db& db) : db_(db) {}

  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher> /*selector*/, TimeRange range,
      const storage::ReadContext& context) const override {
    return db_.Select(SelectorOf("cpu"), range, context);
  }
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const storage::ReadContext& context) const override {
    return db_.ReadMetadata(context);
  }

 private:
  const Db& db_;
};

class RoundTripsTest : public ::testing::Test {
 protected:
  RoundTripsTest() {
    cached.has_threads = true;
    cached.Open();
  }

  // Series whose labels take 3 KB each in the index.
  void AddPadding(int count, Timestamp time, storage::StoreContents& contents) {
    for (int i = 0; i < count; ++i) {
      std::string text;
      while (text.size() < 6000) text += Cat(absl::Hex(random()));
      contents.merge(ContentsOf(Cat("padding{text=\"", text, "\"}"), {{time, 1}}));
    }
  }

  // Each block has a day of samples. Neither they nor their summaries come with its end.
  void WriteYear() {
    for (int block = 0; block < kBlocksOfYear; ++block) {
      const Timestamp start = kYearStart + block * 32 * kDayMs;
      storage::StoreContents contents;
      for (int host = 0; host < 6; ++host) {
        Points points;
        for (Timestamp time = start + 1; time < start + kDayMs; time += 2 * kMinuteMs)
          points.emplace_back(time, static_cast<double>(random() >> 11));
        contents.merge(ContentsOf(Cat("cpu{host=\"", host, "\"}"), points));
      }
      AddPadding(100, start, contents);
      ASSERT_OK(WriteAndWait(*cached.db, contents).status);
      ASSERT_OK(cached.db->Flush());
    }
    ASSERT_EQ(cached.db->stats().blocks, kBlocksOfYear);
  }

  storage::StoreContents ReadPanel(int64_t shift_ms) {
    const Timestamp end = kYearStart + 365 * kDayMs + shift_ms;
    uint64_t hidden = 0;
    storage::StoreContents panel = Must(block::ReadFolded(
        OnlyMetric(*cached.db),
        {storage::FoldKind::kMax, end - 730 * 12 * kHourMs, end, 12 * kHourMs, 12 * kHourMs},
        hidden));
    EXPECT_GT(hidden, 0);
    return panel;
  }

  // Expects of `read` the same answer from the bucket as from local files. Then reads from the
  // cache, also after a restart.
  template <typename Read>
  void ExpectCold(const char* what, const auto& local, Read read, int max_trips) {
    SCOPED_TRACE(what);
    cached.OpenCold();
    const uint64_t before = cached.requests();
    const int trips = cached.CountRoundTrips([&] { EXPECT_TRUE(read() == local); });
    const uint64_t after = cached.requests();
    EXPECT_GE(trips, 1);
    EXPECT_LE(trips, max_trips);
    EXPECT_LE(after - before, 150);
    cached.Open();
    EXPECT_TRUE(read() == local);
    EXPECT_EQ(cached.requests(), after);
    EXPECT_EQ(cached.bucket.counters().lists, 0);
  }

  std::mt19937_64 random{1};
  CachedDb cached;
};

// The bounds are below the number of blocks, so no block may wait for another.
TEST_F(RoundTripsTest, AYearTakesAFew) {
  WriteYear();
  const auto on_hours = [&] { return ReadPanel(0); };
  const auto at_odd_times = [&] { return ReadPanel(611'003); };
  const auto samples = [&] { return cached.db.Read("cpu"); };
  const auto hosts = [&] { return Must(cached.db->LookUpLabels({.values_of = "host"}, {})); };
  const auto local = std::tuple(on_hours(), at_odd_times(), samples(), hosts());
  cached.Upload();
  ASSERT_THAT(cached.db.Files("blocks"), ::testing::IsEmpty());

  ExpectCold("on whole hours", std::get<0>(local), on_hours, 6);
  ExpectCold("at odd times", std::get<1>(local), at_odd_times, 7);
  ExpectCold("samples", std::get<2>(local), samples, 6);
  ExpectCold("labels", std::get<3>(local), hosts, 4);
}

TEST_F(RoundTripsTest, ALargeIndexIsFetchedInParts) {
  storage::StoreContents contents = ContentsOf("cpu{host=\"a\"}", {{kYearStart, 1}});
  AddPadding(1800, kYearStart, contents);
  ASSERT_OK(WriteAndWait(*cached.db, contents).status);
  ASSERT_OK(cached.db->Flush());
  const uint64_t bytes = cached.db->stats().block_bytes;
  ASSERT_GT(bytes, 5 << 20);
  cached.Upload();

  ExpectCold(
      "one series", Points{{kYearStart, 1}}, [&] { return cached.db.Read("cpu"); }, 6);
  EXPECT_LT(cached.bucket.counters().bytes_got, bytes / 2);
  ExpectCold(
      "all", contents, [&] { return Must(storage::ReadContents(*cached.db)); }, 10);
}

}  // namespace
}  // namespace millrace::db
