#include "db/testing/db_fixture.h"
#include "db/testing/expectation.h"
#include "io/files.h"

namespace millrace::db {
namespace {

using PinnedRead = DbTest;

TEST_F(PinnedRead, SeesNoLaterWriteDeleteOrExpiry) {
  db.options.retention.keep_ms = kHourMs;
  ASSERT_OK(db.Open());
  db.PutAndFlush("a", {{kNow - kHourMs, 1}});
  db.Put("b", {{kNow, 1}});
  const std::shared_ptr<const storage::Queryable> pinned = db->Pin();
  const storage::StoreContents before = Must(storage::ReadContents(*pinned));
  ASSERT_EQ(before.size(), 2);

  db.Put("b", {{kNow, 2}, {kNow - 1, 2}});
  db.Put("c", {{kNow, 1}});
  db.clock.Advance(kDayMs);
  db.Put("b", {{kNow + kDayMs, 1}});
  EXPECT_EQ(Must(storage::ReadContents(*pinned)), before);
  ASSERT_OK(db->Delete({SelectorOf("b")}, {}));
  db.RunPeriodicTasks();
  EXPECT_EQ(Must(storage::ReadContents(*pinned)), before);
}

TEST_F(PinnedRead, ManyAtOnceEachKeepTheirOwnStateInWhateverOrderTheyEnd) {
  ASSERT_OK(db.Open());
  std::mt19937_64 random(1);
  std::vector<std::pair<std::shared_ptr<const storage::Queryable>, storage::StoreContents>> pins;
  for (int step = 0; step < 300; ++step) {
    const std::string labels = "m{i=\"" + std::to_string(random() % 70) + "\"}";
    storage::StoreContents written = ContentsOf(labels, {{random() % 20, step}});
    if (random() % 4 == 0) written.begin()->second.exemplars = {{step, 0, LabelsOf("trace")}};
    ASSERT_OK(WriteAndWait(*db, written).status);
    if (random() % 5 == 0) pins.emplace_back(db->Pin(), Must(storage::ReadContents(*db)));
    if (pins.size() < 6) continue;
    const auto ended = pins.begin() + static_cast<int>(random() % pins.size());
    ASSERT_EQ(Must(storage::ReadContents(*ended->first)), ended->second) << "step " << step;
    pins.erase(ended);
  }
}

void FindFilesWith(io::FileSystem& fs, const std::string& dir, std::string_view text,
                   std::vector<std::string>& found) {
  for (const io::DirEntry& entry : Must(fs.List(dir))) {
    const std::string path = io::JoinPath(dir, entry.name);
    if (entry.is_dir) {
      FindFilesWith(fs, path, text, found);
    } else if (Must(io::ReadFile(fs, path)).find(text) != std::string::npos) {
      found.push_back(path);
    }
  }
}

class DeletedSecret : public DbTest {
 protected:
  static constexpr const char* kSeries = R"(login{token="SECRET123"})";

  std::vector<std::string> FilesWithIt() {
    std::vector<std::string> found;
    FindFilesWith(db.fs, "data", "SECRET123", found);
    return found;
  }
};

// The WAL reuses its files, and keeps their old bytes past the new records.
TEST_F(DeletedSecret, IsInNoFileAfterCleaningWhereverItWas) {
  for (int later_writes = 0; later_writes < 40; later_writes += 3) {
    ASSERT_OK(db.Open());
    for (int i = 0; i < 5; ++i) db.Put("other", {{i, 1}});
    db.Put(kSeries, {{kNow, 1}});
    ASSERT_FALSE(FilesWithIt().empty());
    for (int i = 0; i < later_writes; ++i) db.PutAndFlush("other", {{i, 1}});
    ASSERT_OK(db->Delete({SelectorOf(kSeries)}, {}));
    ASSERT_OK(db->CleanTombstones());
    EXPECT_THAT(FilesWithIt(), testing::IsEmpty()) << later_writes;
    db.LosePower();
    EXPECT_THAT(FilesWithIt(), testing::IsEmpty()) << later_writes;
  }
}

TEST_F(DeletedSecret, IsNotCalledCleanedWhileAReadHoldsItsBlock) {
  ASSERT_OK(db.Open());
  db.PutAndFlush(kSeries, {{kNow, 1}});
  std::shared_ptr<const storage::Queryable> reader = db->Pin();
  ASSERT_OK(db->Delete({SelectorOf(kSeries)}, {}));
  EXPECT_THAT(db->CleanTombstones({.deadline = std::chrono::steady_clock::now()}),
              FailsWith(absl::StatusCode::kDeadlineExceeded, "running read"));
  reader.reset();
  ASSERT_OK(db->CleanTombstones());
  EXPECT_THAT(db.Files("blocks"), testing::IsEmpty());
}

}  // namespace
}  // namespace millrace::db
