#include "db/cache/block_store.h"

#include <random>
#include <thread>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "db/cache/whole_block.h"
#include "db/inspect/cardinality.h"
#include "db/limits/memory_guard.h"
#include "db/testing/cached_db.h"
#include "db/tools/repair.h"
#include "io/files.h"

namespace millrace::db {
namespace {

using ::testing::IsEmpty;
using ::testing::SizeIs;

class BlockStoreTest : public ::testing::Test {
 protected:
  static constexpr Timestamp kOld = TestDb::kStart - 400 * kDayMs;

  // Each sample takes about 7 bytes.
  Points AddBlock(Timestamp first, int samples = 100, std::string_view series = "a") {
    Points points;
    for (int i = 0; i < samples; ++i)
      points.emplace_back(first + i, static_cast<double>(random() >> 11));
    db.PutAndFlush(series, points);
    return points;
  }
  std::string FirstKey() const { return cached.bucket.objects().begin()->first; }
  // As a query's, which tries the bucket even just after a failure.
  absl::Status Query(TimeRange range = {}) {
    const std::atomic<bool> cancelled = false;
    MR_ASSIGN(const auto found, db->Select({}, range, {.cancelled = &cancelled}));
    return storage::ReadContents(*found).status();
  }
  uint64_t CachedBytes() {
    uint64_t bytes = 0;
    for (const io::DirEntry& file : Must(io::ListIfPresent(db.fs, "data/cache")))
      bytes += file.size;
    return bytes;
  }

  std::mt19937_64 random{1};
  CachedDb cached;
  TestDb& db = cached.db;
};

TEST_F(BlockStoreTest, AgreesWithAModelWhereverBlocksLie) {
  cached.Open();
  storage::ModelStore model;
  const MetricMetadata help = {.family = "m", .help = "text"};
  for (int round = 0; round < 30; ++round) {
    const TimeRange range = {kOld, kOld + 10 * kDayMs};
    const storage::StoreContents more = storage::RandomContents(random, 4, range);
    ASSERT_OK(WriteAndWait(*db, more, {help}).status);
    model.Write(more);
    ASSERT_OK(db->Flush());
    if (round % 7 == 3) {
      const TimeRange gone = {kOld + round * 7 * kHourMs, kOld + round * 9 * kHourMs};
      ASSERT_OK(db->Delete({Selector()}, gone));
      model.Delete({.any_of = {Selector()}, .range = gone});
    }
    if (round % 3 != 0) cached.Upload();
    if (round % 4 == 0) db.RunPeriodicTasks(kHourMs);
    if (round % 10 == 9) {
      ASSERT_OK(db->CleanTombstones());
    }
    if (round % 5 == 0) cached.Open();
    ASSERT_EQ(Must(storage::ReadContents(*db)), storage::WithDerivedHints(model.contents));
  }
  EXPECT_GT(cached.requests(), 30);
  cached.Upload();
  cached.OpenCold();
  EXPECT_EQ(Must(db->ReadMetadata({})), std::vector{help});
  EXPECT_EQ(Must(db->LookUpLabels({}, {})), Must(model.LookUpLabels({}, {})));
  EXPECT_GT(Must(db->CountSeries({.period = {0, TestDb::kStart}}, {})).total.series, 0);
}

TEST_F(BlockStoreTest, EvictsTheOldestOfWhatIsUploadedAndKeepsTheRecent) {
  db.options.bucket_cache.max_bytes = 32'000;
  db.options.bucket_cache.recent_ms = kDayMs;
  cached.Open();
  for (const int days : {200, 300, 100, 0}) AddBlock(TestDb::kStart - days * kDayMs, 1500);
  const std::vector<std::string> files = db.Files("blocks");
  ASSERT_OK(db->Tick());
  EXPECT_EQ(db.Files("blocks"), files);

  cached.Upload();
  EXPECT_EQ(db.Files("blocks"), (std::vector{files[2], files[3]}));
  EXPECT_EQ(cached.store->state().remote_blocks, 2);

  db.options.bucket_cache.max_bytes = 1;
  cached.Open();
  EXPECT_EQ(db.Files("blocks"), std::vector{files[3]});
  EXPECT_THAT(db.Read("a"), SizeIs(6000));
}

TEST_F(BlockStoreTest, KeepsItsFilesWhileTheBucketHasLostObjects) {
  db.options.bucket_cache.max_bytes = 1;
  cached.Open();
  AddBlock(kOld, 1500);
  cached.store->HoldFiles(true);
  cached.Upload();
  EXPECT_THAT(db.Files("blocks"), SizeIs(1));
  cached.store->HoldFiles(false);
  ASSERT_OK(db->Tick());
  EXPECT_THAT(db.Files("blocks"), SizeIs(0));
}

TEST_F(BlockStoreTest, ASmallDiskTakesMoreThanItHolds) {
  db.options.bucket_cache = {.scrub_interval_ms = 0};
  db.fs.SetCapacity(1 << 20);
  cached.Open();
  for (int i = 0; i < 40; ++i) {
    AddBlock(TestDb::kStart - kHourMs + i * kMinuteMs, 5000);
    cached.Upload();
    EXPECT_THAT(db.Read("a", {.min = TestDb::kStart - kHourMs + i * kMinuteMs}), SizeIs(5000));
  }
  EXPECT_GT(db->stats().block_bytes, 1 << 20);
  EXPECT_EQ(cached.requests(), 0);
  EXPECT_THAT(db.Read("a"), SizeIs(200'000));
}

TEST_F(BlockStoreTest, TheCacheKeepsItsSizeAndDropsTheLeastRecentlyUsed) {
  db.options.block_cache_bytes = 0;
  db.options.bucket_cache.memory_bytes = 1;
  cached.Open();
  for (int i = 0; i < 3; ++i) AddBlock(kOld + i * 100 * kDayMs, 1500);
  cached.Upload();
  db.options.bucket_cache.max_bytes = 25'000;
  cached.Open();
  const auto requests_for = [&](int block) {
    const uint64_t before = cached.requests();
    EXPECT_OK(Query({kOld + block * 100 * kDayMs, kOld + block * 101 * kDayMs + kDayMs}));
    EXPECT_LE(CachedBytes(), 25'000);
    return cached.requests() - before;
  };
  for (const auto& [block, requests] : {std::pair(0, 1), {1, 1}, {0, 0}, {2, 1}, {0, 0}, {1, 1}})
    EXPECT_EQ(requests_for(block), requests) << block;
}

TEST_F(BlockStoreTest, ADamagedCacheEntryIsFetchedAgain) {
  db.options.block_cache_bytes = 0;
  cached.Open();
  const Points points = AddBlock(kOld, 10);
  cached.Upload();
  cached.OpenCold();
  ASSERT_EQ(db.Read("a"), points);
  // The header is not read.
  for (uint64_t at = io::FileFormat::kHeaderBytes; at < db->stats().block_bytes; ++at) {
    ASSERT_OK(db.fs.FlipByte(db.Files("cache").at(0), at));
    const uint64_t before = cached.requests();
    ASSERT_EQ(db.Read("a"), points) << at;
    ASSERT_GT(cached.requests(), before);
    cached.OpenCold();
    ASSERT_EQ(db.Read("a"), points);
  }
  ASSERT_OK(io::RemoveTree(db.fs, "data/cache"));
  EXPECT_EQ(db.Read("a"), points);
  EXPECT_GT(CachedBytes(), 0);
  ASSERT_OK(db->Tick());
  EXPECT_EQ(cached.store->state().damaged_blocks, 0);
}

TEST_F(BlockStoreTest, TheBucketStandsInForADamagedLocalFile) {
  cached.OpenCold();
  const Points points = AddBlock(kOld);
  ASSERT_OK(db.fs.FlipByte(db.Files("blocks").at(0), 20));
  EXPECT_THAT(Query(), FailsWith(absl::StatusCode::kDataLoss, "checksum"));
  ASSERT_OK(db.fs.FlipByte(db.Files("blocks").at(0), 20));
  cached.Upload();
  ASSERT_OK(db.fs.FlipByte(db.Files("blocks").at(0), 20));
  EXPECT_EQ(db.Read("a"), points);
}

TEST_F(BlockStoreTest, AFailureOfTheBucketFailsTheReadAndIsNoDamage) {
  cached.Open();
  AddBlock(kOld);
  AddBlock(kOld + kHourMs);
  cached.Upload();
  Timestamp recent = TestDb::kStart - 100 * kDayMs;
  for (const absl::Status& error :
       {absl::UnavailableError("down"), absl::NotFoundError("down"),
        absl::PermissionDeniedError("down"), absl::FailedPreconditionError("down")}) {
    cached.bucket.BeforeEachCall([&] { return error; });
    EXPECT_THAT(Query(), FailsWith(absl::StatusCode::kUnavailable, "down"));
    // Local blocks are read and merged meanwhile.
    const uint64_t blocks = db->stats().blocks;
    recent += 10 * kDayMs;
    for (int i = 0; i < 4; ++i) AddBlock(recent + i * kHourMs);
    EXPECT_OK(Query({.min = recent}));
    for (int i = 0; i < 3; ++i) {
      db.clock.Advance(2 * kMinuteMs);
      db->Maintain().IgnoreError();
    }
    EXPECT_LE(db->stats().blocks, blocks + 1);
    EXPECT_EQ(db->stats().damaged_blocks, 0);
  }
  cached.bucket.BeforeEachCall(nullptr);
  EXPECT_OK(Query());
  const uint64_t blocks = db->stats().blocks;
  db.RunPeriodicTasks(kHourMs);
  EXPECT_LT(db->stats().blocks, blocks);
  EXPECT_EQ(cached.store->state().damaged_blocks, 0);
}

TEST_F(BlockStoreTest, RotInTheBucketIsAnErrorOfThatBlockAlone) {
  cached.Open();
  AddBlock(kOld);
  AddBlock(kOld + kHourMs);
  cached.Upload();
  cached.bucket.FlipByte(FirstKey(), 20);
  EXPECT_THAT(db->Maintain(), FailsWith(absl::StatusCode::kDataLoss, "in the bucket"));
  EXPECT_EQ(db->stats().damaged_blocks, 1);
  EXPECT_THAT(Query(), FailsWith(absl::StatusCode::kDataLoss, "in the bucket"));
  EXPECT_OK(Query({.min = kOld + kHourMs}));
}

TEST_F(BlockStoreTest, AStartAndIdleDaysFetchNothing) {
  cached.Open();
  for (int i = 0; i < 3; ++i) AddBlock(kOld - i * 600 * kDayMs);
  cached.Upload();
  cached.OpenCold();
  for (int day = 0; day < 10; ++day) db.RunPeriodicTasks(kDayMs);
  EXPECT_EQ(db->stats().blocks, 3);
  EXPECT_EQ(cached.requests(), 0);
}

TEST_F(BlockStoreTest, CleaningTombstonesLeavesNoCachedCopy) {
  cached.Open();
  AddBlock(kOld, 100, "secret");
  cached.Upload();
  cached.OpenCold();
  ASSERT_OK(Query());
  ASSERT_GT(CachedBytes(), 0);
  ASSERT_OK(db->Delete({SelectorOf("secret")}, {}));
  ASSERT_OK(db->CleanTombstones());
  EXPECT_EQ(CachedBytes(), 0);
}

TEST_F(BlockStoreTest, PurgingRemoteBlocksDoesNotFillTheDisk) {
  cached.Open();
  for (int i = 0; i < 8; ++i) AddBlock(kOld - i * 100 * kDayMs, 10'000);
  cached.Upload();
  db.fs.SetCapacity(db.fs.used_bytes() + 400'000);
  for (int i = 0; i < 8; ++i) {
    const Timestamp first = kOld - i * 100 * kDayMs;
    ASSERT_OK(db->Delete({Selector()}, {first, first}));
  }
  EXPECT_THAT(db->CleanTombstones(), FailsWith(absl::StatusCode::kResourceExhausted, "uploads"));
  ASSERT_OK(db->Tick());
  EXPECT_OK(db.Write("b", {{TestDb::kStart, 1}}).status);
  cached.Upload();
  EXPECT_OK(db->CleanTombstones());
  EXPECT_THAT(db.Read("a"), SizeIs(8 * 9999));
}

TEST_F(BlockStoreTest, TheScrubKeepsItsBudgetAndItsPlace) {
  db.options.bucket_cache.scrub_interval_ms = BucketCacheOptions().scrub_interval_ms;
  db.options.bucket_cache.scrub_step_bytes = 100;
  cached.Open();
  for (int i = 0; i < 4; ++i) AddBlock(kOld + i * 70 * kDayMs, 5000);
  cached.Upload();
  const auto run = [&](int minutes) {
    for (int i = 0; i < minutes; ++i) {
      db.clock.Advance(kMinuteMs);
      ASSERT_OK(db->Tick());
    }
  };
  run(30);
  EXPECT_EQ(cached.requests(), 10);
  cached.Open();
  run(24 * 60);
  EXPECT_EQ(cached.store->state().damaged_blocks, 0);
  EXPECT_GE(cached.bucket.counters().bytes_got, db->stats().block_bytes);
  EXPECT_LT(cached.bucket.counters().bytes_got, db->stats().block_bytes * 11 / 10);

  const auto objects = cached.bucket.objects();
  auto object = objects.begin();
  cached.bucket.FlipByte((object++)->first, 10'000);
  ASSERT_OK(cached.bucket.Delete((object++)->first));
  cached.bucket.FlipByte(object->first, object->second.size() - 1);
  db.clock.Advance(7 * kDayMs);
  run(6 * 60);
  EXPECT_EQ(cached.store->state().damaged_blocks, 3);
  EXPECT_EQ(db->stats().damaged_blocks, 0);
}

TEST_F(BlockStoreTest, ALocalFileReplacesARottenObject) {
  db.options.bucket_cache.scrub_interval_ms = 1;
  cached.OpenCold();
  const Points points = AddBlock(kOld);
  cached.Upload();
  const std::vector<std::string> files = db.Files("blocks");
  cached.bucket.FlipByte(FirstKey(), 20);
  for (int i = 0; i < 3; ++i) db.RunPeriodicTasks(1);
  EXPECT_NE(db.Files("blocks"), files);
  db.options.bucket_cache.max_bytes = 1;
  cached.Open();
  cached.Upload();
  EXPECT_THAT(db.Files("blocks"), IsEmpty());
  EXPECT_EQ(db.Read("a"), points);
}

TEST_F(BlockStoreTest, ASnapshotIsWholeOrFails) {
  cached.Open();
  const Points points = AddBlock(kOld, 20'000);
  cached.Upload();
  EXPECT_THAT(db.Files("snapshots/" + Must(db->CreateLocalSnapshot()) + "/blocks"), IsEmpty());
  EXPECT_EQ(cached.requests(), 0);
  const std::string name = Must(db->CreateSnapshot(/*skip_head=*/false));

  cached.bucket.SetFaults({.fails = 1});
  EXPECT_THAT(db->CreateSnapshot(false), FailsWith(absl::StatusCode::kUnavailable, "sim://"));
  db.fs.SetCapacity(db.fs.used_bytes() + 100'000);
  ASSERT_OK(db->Tick());
  EXPECT_THAT(db->CreateSnapshot(false), FailsWith(absl::StatusCode::kResourceExhausted, "bucket"));
  EXPECT_THAT(db.Files("snapshots"), SizeIs(2));

  db.fs.SetCapacity(1 << 30);
  db.options.block_store = nullptr;
  db.options.dir = "data/snapshots/" + name;
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("a"), points);
}

TEST_F(BlockStoreTest, VerifyAndRepairDropNoBlockThatTheBucketMayHave) {
  cached.Open();
  for (int i = 0; i < 3; ++i) AddBlock(kOld + i * 100 * kDayMs);
  cached.Upload();
  cached.OpenCold();
  AddBlock(TestDb::kStart);
  cached.Upload();
  db.Close();
  const auto verify = [&](objstore::Bucket* bucket) {
    return VerifyDataDir(
        db.fs, "data", [](uint64_t, uint64_t) {}, bucket);
  };
  const auto repair = [&](objstore::Bucket* bucket) {
    db.clock.Advance(kHourMs);
    return RepairDataDir(db.fs, db.clock, "data", bucket);
  };
  EXPECT_EQ(Must(verify(nullptr)).unchecked_blocks, 3);
  EXPECT_THAT(Must(verify(nullptr)).damaged, IsEmpty());
  EXPECT_THAT(Must(verify(&cached.bucket)).damaged, IsEmpty());
  EXPECT_EQ(Must(repair(nullptr)).kept_in, "");

  objstore::SimBucket other(/*seed=*/1);
  EXPECT_THAT(repair(&other), FailsWith(absl::StatusCode::kFailedPrecondition, "none of"));
  other.SetFaults({.fails = 1});
  EXPECT_THAT(repair(&other), FailsWith(absl::StatusCode::kUnavailable, "sim://"));
  EXPECT_THAT(verify(&other), FailsWith(absl::StatusCode::kUnavailable, "sim://"));

  ASSERT_OK(db.fs.FlipByte(db.Files("blocks").at(0), 20));
  EXPECT_THAT(Must(repair(nullptr)).evicted_blocks, SizeIs(1));
  cached.bucket.FlipByte(FirstKey(), 20);
  EXPECT_THAT(Must(verify(&cached.bucket)).damaged, SizeIs(1));
  EXPECT_THAT(Must(repair(&cached.bucket)).removed_blocks, SizeIs(1));
  cached.Open();
  EXPECT_THAT(db.Read("a"), SizeIs(300));

  db.Close();
  ASSERT_OK(db.fs.Remove("data/MANIFEST"));
  EXPECT_THAT(repair(nullptr), FailsWith(absl::StatusCode::kFailedPrecondition, "empty one"));
}

TEST_F(BlockStoreTest, ReadsGoOnWhileBlocksAreEvictedAndMerged) {
  cached.has_threads = true;
  db.options.block_cache_bytes = 0;
  db.options.bucket_cache = {
      .max_bytes = 40'000, .recent_ms = 0, .memory_bytes = 1, .scrub_interval_ms = 1};
  cached.Open();
  const Points points = AddBlock(kOld, 2000);
  std::atomic<bool> is_done = false;
  std::vector<std::thread> readers(3);
  for (std::thread& reader : readers) {
    reader = std::thread([&] {
      while (!is_done) EXPECT_TRUE(db.TryRead("a").value_or(Points()) == points);
    });
  }
  for (int i = 0; i < 15; ++i) {
    AddBlock(kOld + i * kHourMs, 2000, Cat("b", i));
    cached.Upload();
    if (i % 3 == 0) db.RunPeriodicTasks(kHourMs);
  }
  is_done = true;
  for (std::thread& reader : readers) reader.join();
  EXPECT_GT(cached.requests(), 0);
}

TEST_F(BlockStoreTest, FetchesKeepToTheirShareOfMemoryAndCountInIt) {
  cached.Open();
  for (int block = 0; block < 6; ++block) AddBlock(kOld - block * 300 * kDayMs, 10'000);
  cached.Upload();
  db.Close();
  MemoryGuard memory(16);
  DbOptions options = db.options;
  options.memory = &memory;
  BlockStore store(db.fs, db.clock, cached.bucket, options);
  db.options.block_store = &store;
  ASSERT_OK(db.Open());

  std::atomic<int> running = 0;
  std::atomic<bool> has_overlapped = false;
  std::atomic<bool> was_uncounted = false;
  cached.bucket.BeforeEachCall([&] {
    if (++running > 1) has_overlapped = true;
    if (db->MeasureMemory().cached_bytes == 0) was_uncounted = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    --running;
    return absl::OkStatus();
  });
  // The share has no room for two requests.
  EXPECT_OK(db->Select({}, {}, {}).status());
  EXPECT_FALSE(has_overlapped);
  EXPECT_FALSE(was_uncounted);
  EXPECT_LE(store.memory_bytes(), memory.shares().limit / 16);
  db.Close();
}

}  // namespace
}  // namespace millrace::db
