#include <random>

#include <absl/strings/escaping.h>

#include "backup/back_up.h"
#include "backup/backup_tracker.h"
#include "backup/restore.h"
#include "base/testing/simulation_seeds.h"
#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "db/testing/test_db.h"
#include "io/files.h"
#include "objstore/testing/sim_bucket.h"

namespace millrace::backup {
namespace {

using absl::StatusCode;
using db::Points;
using testing::ElementsAre;

constexpr Timestamp kNow = db::TestDb::kStart;

// A store, and the bucket of its backup.
class Rig {
 public:
  explicit Rig(uint64_t seed = 1) : db(seed), bucket(seed) { MR_CHECK(db.Open().ok()); }

  Site SiteOn(io::FileSystem& fs) { return {fs, bucket, workers_}; }

  // Each day has a block of its own.
  void Add(int day) { db.PutAndFlush("up", {{kNow - 10 * day * kDayMs, day}}); }
  void DeleteAll() {
    MR_CHECK(db->Delete({Selector()}, {}).ok());
    MR_CHECK(db->CleanTombstones().ok());
  }

  absl::StatusOr<BackupReport> BackUpFrom(db::TestDb& store, const BackupOptions& options = {}) {
    MR_ASSIGN(const std::string name, store->CreateSnapshot(/*skip_head=*/false));
    auto report = BackUp(SiteOn(store.fs), "data/snapshots/" + name, options, store.clock.NowMs());
    MR_TRY(store->DeleteSnapshot(name));
    return report;
  }
  absl::StatusOr<BackupReport> BackUpAfter(int64_t ms, const BackupOptions& options = {}) {
    db.clock.Advance(ms);
    return BackUpFrom(db, options);
  }

  absl::StatusOr<uint64_t> RestoreInto(db::TestDb& store, uint64_t number = 0) {
    MR_ASSIGN(const ChosenGeneration chosen, ChooseGeneration(SiteOn(store.fs), number));
    MR_ASSIGN(const Downloaded downloaded, Restore(SiteOn(store.fs), chosen, "data"));
    return downloaded.bytes;
  }
  Points Restored(uint64_t number = 0) {
    db::TestDb store;
    Must(RestoreInto(store, number));
    EXPECT_THAT(Must(store.Verify()).damaged, testing::IsEmpty());
    EXPECT_OK(store.Open());
    return store.Read("up");
  }

  std::vector<uint64_t> Numbers() {
    std::vector<uint64_t> numbers;
    for (const GenerationName& name : Must(ListGenerations(bucket, kGenerationsFolder, {})))
      numbers.push_back(name.number);
    return numbers;
  }
  std::string LastKeyIn(std::string_view folder) { return Must(bucket.List(folder)).back().key; }

  db::TestDb db;
  objstore::SimBucket bucket;

 private:
  InlineExecutor workers_;
};

TEST(Backup, ReadsAndSendsOnlyNewBlocksAndKeepsEachGeneration) {
  Rig rig;
  rig.Add(1);
  const Points first = rig.db.Read("up");
  EXPECT_EQ(Must(rig.BackUpAfter(0)).blocks_sent, 1);
  ASSERT_OK(rig.db.fs.FlipByte(rig.db.Files("blocks")[0], 20));
  rig.db.Put("up", {{kNow, 7}});

  const BackupReport second = Must(rig.BackUpAfter(kDayMs));
  EXPECT_EQ(second.blocks, 2);
  EXPECT_EQ(second.blocks_sent, 1);
  EXPECT_EQ(rig.Restored(1), first);
  EXPECT_EQ(rig.Restored(), (Points{first[0], {kNow, 7}}));
  EXPECT_THAT(Must(rig.bucket.List(kStartedFolder)), testing::IsEmpty());
}

TEST(Backup, AWrongDeleteCanBeUndoneForAllOfKeepEvenAfterALongPause) {
  Rig rig;
  rig.Add(1);
  const Points before = rig.db.Read("up");
  ASSERT_OK(rig.BackUpAfter(0));
  rig.DeleteAll();
  ASSERT_OK(rig.BackUpAfter(365 * kDayMs));
  for (int day = 1; day < 30; ++day) ASSERT_OK(rig.BackUpAfter(kDayMs));
  EXPECT_EQ(rig.Restored(1), before);
  EXPECT_EQ(rig.Restored(), Points());

  EXPECT_EQ(Must(Must(rig.BackUpAfter(kDayMs)).pruned).generations_removed, 1);
  EXPECT_THAT(Must(rig.bucket.List(kBlocksFolder)), testing::IsEmpty());
}

TEST(Backup, AClockThatJumpsLeavesTheLastGenerationsInTheirOrder) {
  Rig rig;
  const BackupOptions options = {.keep = {.keep_last = 3}};
  for (int day = 0; day < 4; ++day) ASSERT_OK(rig.BackUpAfter(kDayMs, options));
  ASSERT_OK(rig.BackUpAfter(3650 * kDayMs, options));
  EXPECT_THAT(rig.Numbers(), ElementsAre(3, 4, 5));
  rig.db.clock.Advance(-3650 * kDayMs);
  rig.Add(1);
  ASSERT_OK(rig.BackUpAfter(0, options));
  EXPECT_EQ(rig.Restored().size(), 1);
  ASSERT_OK(rig.BackUpAfter(0, {.keep = {0, 1}}));
  EXPECT_THAT(rig.Numbers(), ElementsAre(7));
}

TEST(Backup, AnotherStoreOrAnOlderCopyChangesNothingUntilItTakesOver) {
  Rig rig;
  for (int day = 1; day <= 2; ++day) {
    rig.Add(day);
    ASSERT_OK(rig.BackUpAfter(kDayMs));
  }
  const auto held = rig.bucket.objects();
  db::TestDb stranger;
  ASSERT_OK(stranger.Open());
  EXPECT_THAT(rig.BackUpFrom(stranger),
              FailsWith(StatusCode::kFailedPrecondition, "another store's"));
  db::TestDb older;
  ASSERT_OK(rig.RestoreInto(older, 1));
  ASSERT_OK(older.Open());
  const absl::Status refusal = rig.BackUpFrom(older).status();
  EXPECT_THAT(refusal, FailsWith(StatusCode::kFailedPrecondition, "an older copy"));
  const BackupOptions taking_over = {
      .take_over = std::string(refusal.message().substr(refusal.message().size() - 8))};
  EXPECT_FALSE(rig.BackUpFrom(stranger, taking_over).ok());
  EXPECT_EQ(rig.bucket.objects(), held);

  ASSERT_OK(rig.BackUpFrom(older, taking_over));
  EXPECT_OK(rig.BackUpFrom(older));
  EXPECT_FALSE(rig.BackUpFrom(rig.db, taking_over).ok());
  EXPECT_EQ(rig.Restored(2).size(), 2);
  EXPECT_EQ(rig.Restored().size(), 1);
}

TEST(Backup, LeavesOtherFilesAlone) {
  Rig rig;
  ASSERT_OK(rig.bucket.Put("blocks/theirs.block", "x"));
  EXPECT_THAT(rig.BackUpAfter(0), FailsWith(StatusCode::kFailedPrecondition, "theirs.block"));
  ASSERT_OK(rig.bucket.Delete("blocks/theirs.block"));
  ASSERT_OK(rig.BackUpAfter(0));
  const std::vector<std::string> others = {"blocks/notes", "blocks/a/b.block", "generations/1",
                                           "x"};
  for (const std::string& key : others) ASSERT_OK(rig.bucket.Put(key, "x"));
  ASSERT_OK(rig.BackUpAfter(0, {.keep = {0, 1}}));
  for (const std::string& key : others) EXPECT_OK(rig.bucket.Get(key));
}

TEST(Backup, ALatePutOfAFirstRunIsNotTakenForAStrangersFile) {
  Rig rig;
  int calls = 0;
  rig.bucket.BeforeEachCall([&] {
    if (++calls != 4) return absl::OkStatus();  // The inventory takes three.
    return rig.bucket.Put(Cat(kStartedFolder, GenerationName{1, kNow}.ToString()), "x");
  });
  EXPECT_THAT(rig.BackUpAfter(0), FailsWith(StatusCode::kUnavailable, "another run"));
}

TEST(Backup, ADamagedBlockIsNotSent) {
  Rig rig;
  rig.Add(1);
  ASSERT_OK(rig.db.fs.FlipByte(rig.db.Files("blocks")[0], 20));
  EXPECT_THAT(rig.BackUpAfter(0), FailsWith(StatusCode::kDataLoss, ".block"));
  EXPECT_TRUE(rig.bucket.objects().empty());
}

TEST(Backup, RotInTheBucketFailsARestoreAndIsMendedByReadingBack) {
  Rig rig;
  rig.Add(1);
  rig.Add(2);
  ASSERT_OK(rig.BackUpAfter(0));
  rig.bucket.FlipByte(rig.LastKeyIn(kBlocksFolder), 20);
  db::TestDb target;
  EXPECT_THAT(rig.RestoreInto(target), FailsWith(StatusCode::kDataLoss, ".block is damaged"));
  EXPECT_FALSE(target.Open().ok());

  EXPECT_THAT(Must(rig.BackUpAfter(0, {.reads_back = true})).warnings,
              ElementsAre(testing::HasSubstr("was damaged")));
  ASSERT_OK(rig.bucket.Delete(rig.LastKeyIn(kBlocksFolder)));
  const BackupReport last = Must(rig.BackUpAfter(0));
  EXPECT_THAT(last.warnings, ElementsAre(testing::HasSubstr("was missing")));
  EXPECT_LT(Must(rig.RestoreInto(target, 1)), last.bytes);  // It had the first block.
  EXPECT_EQ(rig.Restored(1), rig.db.Read("up"));
}

TEST(Backup, ADamagedGenerationIsNamedAndKeepsItsBlocks) {
  Rig rig;
  ASSERT_OK(rig.BackUpAfter(0));
  rig.Add(1);
  ASSERT_OK(rig.BackUpAfter(0));
  const std::string key = rig.LastKeyIn(kGenerationsFolder);
  const std::string bytes = Must(rig.bucket.Get(key));
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 0x10;
    EXPECT_TRUE(absl::IsDataLoss(Generation::Decode(changed, key).status()));
    EXPECT_TRUE(absl::IsDataLoss(Generation::Decode(bytes.substr(0, at), key).status()));
  }
  EXPECT_FALSE(Generation::Decode(Generation{.files = {{"../x", ""}}}.Encode(), key).ok());
  rig.bucket.FlipByte(key, 20);
  db::TestDb target;
  EXPECT_THAT(rig.RestoreInto(target), FailsWith(StatusCode::kDataLoss, key));
  rig.DeleteAll();
  EXPECT_THAT(Must(rig.BackUpAfter(0)).warnings, ElementsAre(testing::HasSubstr("generation 2")));
  EXPECT_EQ(Must(rig.bucket.List(kBlocksFolder)).size(), 1);
}

TEST(Backup, AGenerationHasTheSpecifiedBytes) {
  const Generation generation = {"id", "s", {{"F", "x"}}, {{"b", {300, 0x12345678}}}};
  EXPECT_EQ(absl::BytesToHexString(generation.Encode()).substr(0, 54),
            "4d52424701000000"
            "026964"
            "0173"
            "0101460178"
            "010162ac0278563412");
  EXPECT_EQ((GenerationName{7, kNow, 0xab}.ToString()), "000007-20241004T000000.000Z-000000ab");
  const GenerationName name = {1'234'567, kNow + 45'296'789, 0xffffffff};
  EXPECT_EQ(GenerationName::Parse(name.ToString()), name);
}

TEST(Restore, APowerLossLeavesNoPartOfAStoreThatWouldStart) {
  Rig rig;
  rig.Add(1);
  rig.Add(2);
  ASSERT_OK(rig.BackUpAfter(0));
  bool succeeded = false;
  for (uint64_t call = 1; !succeeded; ++call) {
    db::TestDb target(call);
    target.fs.CutPowerAtCall(call);
    succeeded = rig.RestoreInto(target).ok();
    target.fs.PowerLoss();
    if (!target.fs.OpenForReading("data/MANIFEST").ok()) {
      ASSERT_FALSE(succeeded);
      if (!Must(io::ListIfPresent(target.fs, "data/blocks")).empty()) {
        ASSERT_FALSE(target.Open().ok());
      }
      ASSERT_OK(rig.RestoreInto(target)) << call;
    }
    ASSERT_OK(target.Open());
    EXPECT_EQ(target.Read("up"), rig.db.Read("up"));
    EXPECT_EQ(target->store_id(), rig.db->store_id());
    EXPECT_FALSE(target.fs.OpenForReading("data/blocks/RESTORING").ok());
    target.Close();
    EXPECT_THAT(rig.RestoreInto(target), FailsWith(StatusCode::kFailedPrecondition, "not empty"));
  }
}

// Runs fail at any call, and their puts and deletes may arrive during later runs.
TEST(BackupSimulation, EveryGenerationThatIsListedRestoresToItsMoment) {
  uint64_t failures = 0;
  for (const uint64_t seed : SimulationSeeds(15)) {
    SCOPED_TRACE(seed);
    Rig rig(seed);
    std::mt19937 random(seed);
    std::map<int64_t, Points> moments;
    const BackupOptions options = {.keep = {.keep_ms = 3 * kHourMs, .keep_last = 2}};
    rig.bucket.SetFaults({.fails = 0.02, .loses_reply = 0.02, .delays = 0.03});
    for (int run = 0; run < 12; ++run) {
      random() % 4 == 0 ? rig.DeleteAll() : rig.Add(static_cast<int>(random() % 3));
      rig.db.RunPeriodicTasks(kHourMs);
      if (run == 11) rig.bucket.SetFaults({});
      // The blocks of a failed run are kept for three hours here, so no put may take longer.
      if (run % 3 == 0) rig.bucket.Settle();
      moments[rig.db.clock.NowMs()] = rig.db.Read("up");
      const absl::Status status = rig.BackUpAfter(0, options).status();
      ASSERT_TRUE(status.ok() || (run < 11 && absl::IsUnavailable(status))) << status;
      failures += !status.ok();
    }
    rig.bucket.Settle();
    EXPECT_EQ(rig.Restored(), rig.db.Read("up"));
    for (const GenerationName& name : Must(ListGenerations(rig.bucket, kGenerationsFolder, {})))
      EXPECT_EQ(rig.Restored(name.number), moments.at(name.time_ms));
  }
  EXPECT_GT(failures, 0);
}

TEST(BackupTracker, RemembersTheLastSuccessAndRemovesTheSnapshotOfAKilledRun) {
  Rig rig;
  MetricRegistry registry;
  auto tracker = std::make_optional<BackupTracker>(rig.db.fs, "data", rig.db.clock, &registry);
  ASSERT_OK(tracker->End(*rig.db, Must(tracker->Begin(*rig.db)), /*succeeded=*/true));
  const std::string after_success = registry.Format();
  rig.db.clock.Advance(kDayMs);
  const std::string killed = Must(tracker->Begin(*rig.db));

  tracker.emplace(rig.db.fs, "data", rig.db.clock, &registry);
  rig.db.clock.Advance(kDayMs);
  const std::string next = Must(tracker->Begin(*rig.db));
  EXPECT_EQ(Must(rig.db->ListSnapshots()).size(), 1);
  EXPECT_THAT(tracker->End(*rig.db, killed, true), FailsWith(StatusCode::kNotFound, ""));
  ASSERT_OK(tracker->End(*rig.db, next, /*succeeded=*/false));
  EXPECT_TRUE(Must(rig.db->ListSnapshots()).empty());
  EXPECT_THAT(registry.Format(),
              testing::EndsWith(after_success.substr(after_success.rfind("millrace_"))));
  EXPECT_NE(registry.Format(), after_success);
}

}  // namespace
}  // namespace millrace::backup
