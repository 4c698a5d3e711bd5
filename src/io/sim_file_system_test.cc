#include "io/testing/sim_file_system.h"

#include <functional>
#include <set>
#include <thread>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "io/files.h"

namespace millrace::io {
namespace {

using ::testing::ElementsAre;
using ::testing::IsSupersetOf;

// The results of `scenario` for many seeds.
std::set<std::string> Outcomes(const std::function<std::string(SimFileSystem&)>& scenario) {
  std::set<std::string> outcomes;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SimFileSystem fs(seed);
    outcomes.insert(scenario(fs));
  }
  return outcomes;
}

std::string Sectors(std::string_view letters) {
  std::string bytes;
  for (const char letter : letters) bytes.append(512, letter);
  return bytes;
}

// A letter for each sector of the file "f" after a power loss.
std::string SurvivingSectors(SimFileSystem& fs) {
  fs.PowerLoss();
  const std::string bytes = Must(ReadFile(fs, "f"));
  std::string letters;
  for (size_t at = 0; at < bytes.size(); at += 512) letters += bytes[at] == 0 ? '0' : bytes[at];
  return letters;
}

std::unique_ptr<WritableFile> DurableFile(SimFileSystem& fs, std::string_view contents) {
  EXPECT_OK(ReplaceFile(fs, "/", "f", contents));
  return Must(fs.OpenForWriting("f"));
}

TEST(SimFileSystem, TearsAnUnsyncedOverwriteBySectorInAnyOrder) {
  const auto outcomes = Outcomes([](SimFileSystem& fs) {
    EXPECT_OK(DurableFile(fs, Sectors("ooo"))->Write(512, Sectors("nn")));
    fs.KillProcess();
    EXPECT_EQ(Must(ReadFile(fs, "f")), Sectors("onn"));
    return SurvivingSectors(fs);
  });
  EXPECT_THAT(outcomes, ElementsAre("onn", "ono", "oon", "ooo"));
}

TEST(SimFileSystem, LeavesAGrownFileShortOrWithZeros) {
  const auto outcomes = Outcomes([](SimFileSystem& fs) {
    EXPECT_OK(DurableFile(fs, Sectors("o"))->Write(512, Sectors("nn")));
    return SurvivingSectors(fs);
  });
  EXPECT_THAT(outcomes, IsSupersetOf({"o", "on", "o00", "o0n", "onn"}));
}

TEST(SimFileSystem, LosesWhatAFailedSyncCoveredDespiteALaterSync) {
  const auto outcomes = Outcomes([](SimFileSystem& fs) {
    const auto file = DurableFile(fs, Sectors("oo"));
    EXPECT_OK(file->Write(0, Sectors("a")));
    fs.FailCall(1);
    EXPECT_FALSE(file->Sync().ok());
    EXPECT_OK(file->Write(512, Sectors("b")));
    EXPECT_OK(file->Sync());
    EXPECT_EQ(Must(ReadFile(fs, "f")), Sectors("ab"));
    return SurvivingSectors(fs);
  });
  EXPECT_THAT(outcomes, ElementsAre("ab", "ob"));
}

TEST(SimFileSystem, KeepsOrForgetsEachUnsyncedNameChangeWhole) {
  const auto outcomes = Outcomes([](SimFileSystem& fs) {
    DurableFile(fs, "");
    EXPECT_OK(fs.Rename("f", "g"));
    EXPECT_OK(fs.MakeDir("d"));
    fs.PowerLoss();
    std::string names;
    for (const DirEntry& entry : Must(fs.List("/"))) names += entry.name;
    return names;
  });
  EXPECT_THAT(outcomes, ElementsAre("df", "dg", "f", "g"));
}

TEST(SimFileSystem, ShowsThatReplaceFileIsAtomicAtEveryCall) {
  for (uint64_t call = 1; call <= 7; ++call) {
    const auto outcomes = Outcomes([&](SimFileSystem& fs) {
      DurableFile(fs, Sectors("oo"));
      fs.CutPowerAtCall(call);
      EXPECT_EQ(ReplaceFile(fs, "/", "f", Sectors("nnn")).ok(), call == 7);
      return SurvivingSectors(fs);
    });
    const std::set<std::string> either = {"nnn", "oo"};
    EXPECT_EQ(outcomes, call == 6 ? either : std::set<std::string>{call < 6 ? "oo" : "nnn"});
  }
}

TEST(SimFileSystem, CanIgnoreSyncs) {
  const auto outcomes = Outcomes([](SimFileSystem& fs) {
    fs.IgnoreSyncs(".tmp");
    DurableFile(fs, Sectors("n"));
    return SurvivingSectors(fs);
  });
  EXPECT_THAT(outcomes, ElementsAre("", "0", "n"));
}

TEST(SimFileSystem, GivesTheSameResultForTheSameSeed) {
  const auto run = [] {
    SimFileSystem fs(7);
    const auto file = DurableFile(fs, "");
    fs.FailCall(1);
    EXPECT_FALSE(file->Write(0, Sectors(std::string(100, 'n'))).ok());
    return SurvivingSectors(fs);
  };
  EXPECT_EQ(run(), run());
}

TEST(SimFileSystem, EndsHandlesAndLocksWithTheProcess) {
  SimFileSystem fs(1);
  const auto file = DurableFile(fs, "a");
  auto old_lock = Must(fs.Lock("/"));
  fs.KillProcess();
  EXPECT_FALSE(file->Write(0, "b").ok());
  const auto new_lock = Must(fs.Lock("/"));
  old_lock.reset();
  EXPECT_FALSE(fs.Lock("/").ok());
}

TEST(SimFileSystem, FreesSpaceWithTheLastNameAndHandle) {
  SimFileSystem fs(1);
  fs.SetCapacity(10);
  auto file = DurableFile(fs, "123456");
  ASSERT_OK(fs.Link("f", "g"));
  EXPECT_EQ(Must(fs.Space("/")).free_bytes, 4);
  EXPECT_TRUE(absl::IsResourceExhausted(file->Allocate(11)));
  EXPECT_TRUE(absl::IsResourceExhausted(file->Write(6, "789ab")));
  EXPECT_OK(file->Write(0, "overwrite"));
  ASSERT_OK(fs.Remove("f"));
  ASSERT_OK(fs.Remove("g"));
  EXPECT_EQ(fs.used_bytes(), 10);
  file.reset();
  EXPECT_EQ(fs.used_bytes(), 0);
}

TEST(SimFileSystem, CopiesAndFlipsDurably) {
  SimFileSystem fs(1);
  ASSERT_OK(MakeDirs(fs, "a/b"));
  ASSERT_OK(ReplaceFile(fs, "a/b", "f", "abc"));
  ASSERT_OK(fs.CopyTree("a", "z"));
  ASSERT_OK(fs.FlipByte("z/b/f", 1, 0x20));
  fs.PowerLoss();
  EXPECT_EQ(Must(ReadFile(fs, "a/b/f")), "abc");
  EXPECT_EQ(Must(ReadFile(fs, "z/b/f")), "aBc");
  EXPECT_EQ(fs.counters().bytes_read, 6);
}

TEST(SimFileSystem, CountsConcurrentWriters) {
  SimFileSystem fs(1);
  const auto write = [&](int writer) {
    for (int i = 0; i < 100; ++i) EXPECT_OK(ReplaceFile(fs, "/", Cat(writer), "12345"));
  };
  std::thread other(write, 1);
  write(2);
  other.join();
  EXPECT_EQ(fs.counters().bytes_written, 1000);
  EXPECT_EQ(fs.counters().files_opened, 200);
  EXPECT_EQ(fs.used_bytes(), 10);
}

}  // namespace
}  // namespace millrace::io
