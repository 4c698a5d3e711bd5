#include <atomic>
#include <latch>
#include <thread>

#include "base/text.h"
#include "db/testing/db_fixture.h"

namespace millrace::db {
namespace {

// Lets a test act between two calls of the database.
class WatchedFileSystem final : public io::FileSystem {
 public:
  explicit WatchedFileSystem(io::FileSystem& fs) : fs_(fs) {}

  std::function<void(std::string_view path)> before_create = [](std::string_view) {};

  absl::StatusOr<std::unique_ptr<io::WritableFile>> Create(std::string_view path) override {
    before_create(path);
    return fs_.Create(path);
  }
  absl::StatusOr<std::unique_ptr<io::WritableFile>> OpenForWriting(std::string_view path) override {
    return fs_.OpenForWriting(path);
  }
  absl::StatusOr<std::unique_ptr<io::ReadableFile>> OpenForReading(std::string_view path) override {
    return fs_.OpenForReading(path);
  }
  absl::Status Rename(std::string_view from, std::string_view to) override {
    return fs_.Rename(from, to);
  }
  absl::Status Link(std::string_view existing, std::string_view added) override {
    return fs_.Link(existing, added);
  }
  absl::Status Remove(std::string_view path) override { return fs_.Remove(path); }
  absl::Status MakeDir(std::string_view dir) override { return fs_.MakeDir(dir); }
  absl::StatusOr<std::vector<io::DirEntry>> List(std::string_view dir) override {
    return fs_.List(dir);
  }
  absl::Status SyncDir(std::string_view dir) override { return fs_.SyncDir(dir); }
  absl::StatusOr<std::unique_ptr<io::FileLock>> Lock(std::string_view dir) override {
    return fs_.Lock(dir);
  }
  absl::StatusOr<io::DiskSpace> Space(std::string_view dir) override { return fs_.Space(dir); }

 private:
  io::FileSystem& fs_;
};

class ConcurrentDb : public DbTest {
 protected:
  void Open() {
    db.options.partition_ms = 50;
    db.options.apply_threads = 3;
    shared.reset();
    shared = Must(Db::Open({watched, db.clock, *pool}, db.options));
  }

  // Repeats `work` on a thread of its own, until `stop` is set.
  std::jthread Repeat(std::function<void()> work) {
    return std::jthread([this, work = std::move(work)] {
      for (; !stop; std::this_thread::yield()) work();
    });
  }

  void Put(std::string_view labels, const Points& points) {
    const storage::StoreContents contents = ContentsOf(labels, points);
    absl::Status status;
    while (absl::IsUnavailable(status = WriteAndWait(*shared, contents).status))
      std::this_thread::yield();
    EXPECT_OK(status);
  }

  std::map<Timestamp, storage::ModelSample> Samples(std::string_view labels) {
    return Must(storage::ReadContents(*shared, SelectorOf(labels)))[LabelsOf(labels)].samples;
  }

  WatchedFileSystem watched{db.fs};
  const std::unique_ptr<Executor> pool = NewThreadPool("commit", 4);
  std::unique_ptr<Db> shared;
  std::atomic<bool> stop = false;
};

TEST_F(ConcurrentDb, ReadersSeeEveryAcknowledgedWriteThroughFlushesAndCompactions) {
  constexpr int kWrites = 120;
  db.options.head_max_wal_bytes = 500;
  Open();
  std::array<std::atomic<int>, 3> acknowledged = {};
  const auto name = [](size_t writer) { return Cat("up{writer=\"", writer, "\"}"); };
  // Write number n adds time n, and puts n at time 0.
  const auto check = [&] {
    for (size_t writer = 0; writer < acknowledged.size(); ++writer) {
      const int least = acknowledged[writer];
      const auto samples = Samples(name(writer));
      if (least == 0) continue;
      ASSERT_GT(samples.size(), least);
      ASSERT_EQ(std::next(samples.begin(), least)->first, least);
      ASSERT_GE(std::bit_cast<double>(samples.at(0).value), least);
    }
  };
  {
    const std::jthread reader = Repeat(check);
    const std::jthread ticker = Repeat([&] { EXPECT_OK(shared->Tick()); });
    const std::jthread maintainer = Repeat([&] { EXPECT_OK(shared->Maintain()); });
    const std::jthread copier = Repeat([&] {
      EXPECT_OK(shared->DeleteSnapshot(Must(shared->CreateSnapshot(/*skip_head=*/false))));
    });
    std::vector<std::jthread> writers;
    for (size_t writer = 0; writer < acknowledged.size(); ++writer) {
      writers.emplace_back([&, writer] {
        for (int n = 1; n <= kWrites; ++n) {
          Put(name(writer), {{0, n}, {n, n}});
          acknowledged[writer] = n;
        }
      });
    }
    writers.clear();
    stop = true;
  }
  Open();
  check();
}

TEST_F(ConcurrentDb, LargeWritesThatOverlapTheirSyncsAreAppliedInTheOrderOfTheLog) {
  Open();
  std::vector<std::jthread> writers(3);
  for (int writer = 0; writer < 3; ++writer) {
    writers[writer] = std::jthread([this, writer] {
      Points points = Noise(0, 1, 15'000);
      points.front().second = writer;
      Put("up", points);
      Put("up", points);
    });
  }
  writers.clear();
  const auto live = Samples("up");
  Open();
  EXPECT_TRUE(Samples("up") == live);
}

// All writers create the same series at once, and then overwrite each other's samples.
TEST_F(ConcurrentDb, ManyWritersOfTheSameSeriesLeaveWhatAReplayFinds) {
  constexpr int kWriters = 32;
  constexpr int kSeries = 600;
  db.options.parallel_apply_bytes = 0;
  Open();
  std::vector<std::jthread> writers(kWriters);
  for (int writer = 0; writer < kWriters; ++writer) {
    writers[writer] = std::jthread([this, writer] {
      storage::StoreContents contents;
      for (int series = writer % 2; series < kSeries; series += 1 + writer % 2) {
        contents[Labels(std::vector<LabelView>{{"__name__", "up"}, {"i", Cat(series)}})].samples = {
            {1, storage::FloatSample(writer)}, {2 + writer, storage::FloatSample(series)}};
      }
      EXPECT_OK(WriteAndWait(*shared, contents).status);
    });
  }
  writers.clear();
  const storage::StoreContents live = Must(storage::ReadContents(*shared));
  ASSERT_EQ(live.size(), kSeries);
  EXPECT_EQ(live.at(LabelsOf("up{i='0'}")).samples.size(), 1 + kWriters / 2);
  EXPECT_EQ(live.at(LabelsOf("up{i='599'}")).samples.size(), 1 + kWriters);
  Open();
  EXPECT_TRUE(Must(storage::ReadContents(*shared)) == live);
}

// Each writer has many new series in every write, so the WAL fails while records are unfinished.
TEST_F(ConcurrentDb, WritersOfNewSeriesLoseNothingToFailuresOfTheWalAndReadersSeeWholeWrites) {
  constexpr int kWriters = 16;
  constexpr int kWrites = 6;
  constexpr int kSeriesInAWrite = 40;
  db.options.parallel_apply_bytes = 0;
  Open();
  const auto write = [this](int writer) {
    for (int n = 0; n < kWrites; ++n) {
      storage::StoreContents contents;
      for (int i = 0; i < kSeriesInAWrite; ++i) {
        contents[LabelsOf(Cat("up{i='", i, "',n='", n, "',w='", writer, "'}"))].samples = {
            {1, storage::FloatSample(i)}};
      }
      if (writer == 0) db.fs.FailCall(1);
      while (!WriteAndWait(*shared, contents).status.ok()) std::this_thread::yield();
    }
  };
  {
    const std::jthread reader = Repeat([&] {
      ASSERT_EQ(
          Must(storage::ReadContents(*shared, SelectorOf("{n='1'}"))).size() % kSeriesInAWrite, 0);
    });
    std::vector<std::jthread> writers(kWriters);
    for (int writer = 0; writer < kWriters; ++writer) writers[writer] = std::jthread(write, writer);
    writers.clear();
    stop = true;
  }
  EXPECT_GT(db.options.metrics->wal_failures.value(), 0);
  Open();
  EXPECT_EQ(Must(storage::ReadContents(*shared)).size(), kWriters * kWrites * kSeriesInAWrite);
}

TEST_F(ConcurrentDb, ManyWritersLoseNothingToImagesOrToTheReplay) {
  constexpr int kWriters = 32;
  constexpr int kRounds = 4;
  constexpr int kWrites = 5;
  const auto name = [](int writer, int n) { return Cat("up{w='", writer, "',n='", n, "'}"); };
  db.options.parallel_apply_bytes = 0;
  for (int round = 0; round < kRounds; ++round) {
    shared.reset();
    shared = Must(Db::OpenForWrites({watched, db.clock, *pool}, db.options));
    std::atomic<int> running = kWriters;
    std::vector<std::jthread> writers;
    writers.reserve(kWriters);
    for (int writer = 0; writer < kWriters; ++writer) {
      writers.emplace_back([&, writer] {
        for (int n = 0; n < kWrites; ++n) Put(name(writer, n), {{0, round}, {round + 1, n}});
        --running;
      });
    }
    ASSERT_OK(shared->Replay());
    while (running > 0) ASSERT_OK(shared->SaveHeadImage());
  }
  Open();
  const storage::StoreContents contents = Must(storage::ReadContents(*shared));
  ASSERT_EQ(contents.size(), kWriters * kWrites);
  for (const auto& [labels, series] : contents) {
    ASSERT_EQ(series.samples.size(), kRounds + 1);
    ASSERT_EQ(FromBits(series.samples.at(0).value), kRounds - 1);
  }
}

TEST_F(ConcurrentDb, ADeleteTakesWhatCameBeforeItAndItsOutcomeNeverChanges) {
  Open();
  std::atomic<Timestamp> written = 0;
  const std::jthread writer = Repeat([&] {
    Put("up", {{written + 1, 1}});
    ++written;
  });
  const std::jthread flusher = Repeat([&] { EXPECT_OK(shared->Flush()); });
  const std::jthread maintainer = Repeat([&] { EXPECT_OK(shared->Maintain()); });
  const std::jthread cleaner = Repeat([&] { EXPECT_OK(shared->CleanTombstones()); });
  Timestamp before = 0;
  for (int round = 0; round < 30; ++round) {
    while (written == before) std::this_thread::yield();
    before = written;
    EXPECT_OK(shared->Delete({SelectorOf("up")}, {}));
    const auto spared = Samples("up");
    EXPECT_TRUE(spared.empty() || spared.begin()->first > before);
    EXPECT_OK(shared->Flush());
    const auto flushed = Samples("up");
    EXPECT_TRUE(spared.empty() || flushed.contains(spared.begin()->first));
  }
  stop = true;
}

TEST_F(ConcurrentDb, AWriteThatADeleteSparedIsStillThereAfterAFlushThatRacedIt) {
  Open();
  Put("up", {{1, 1}});
  ASSERT_OK(shared->Flush());
  std::latch deleting(1);
  std::latch flushing(1);
  std::latch read(1);
  // The write and the start of its flush fall between the delete's decision and its commit.
  watched.before_create = [&](std::string_view path) {
    if (path.ends_with(".block.tmp")) {
      flushing.count_down();
      read.wait();
    } else if (path.ends_with("MANIFEST.tmp") && !stop.exchange(true)) {
      deleting.count_down();
      flushing.wait();
    }
  };
  std::jthread writer([&] {
    deleting.wait();
    Put("up", {{2, 2}});
    EXPECT_OK(shared->Flush());
  });
  EXPECT_OK(shared->Delete({SelectorOf("up")}, {}));
  const auto spared = Samples("up");
  read.count_down();
  writer.join();
  EXPECT_EQ(Samples("up"), spared);
}

}  // namespace
}  // namespace millrace::db
