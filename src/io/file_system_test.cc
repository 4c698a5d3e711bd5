#include "io/file_system.h"

#include "base/testing/status_matchers.h"
#include "io/files.h"
#include "io/testing/sim_file_system.h"
#include "io/testing/temp_dir.h"

namespace millrace::io {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;

class FileSystemContract : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { ASSERT_OK(MakeDirs(fs_, dir_.path())); }

  std::string Path(std::string_view name) const { return JoinPath(dir_.path(), name); }
  void Put(std::string_view name, std::string_view contents) {
    ASSERT_OK(Must(fs_.Create(Path(name)))->Write(0, contents));
  }
  std::string Get(std::string_view name) { return Must(ReadFile(fs_, Path(name))); }

  const TempDir dir_;
  SimFileSystem simulated_{/*seed=*/1};
  FileSystem& fs_ = GetParam() == "Posix" ? PosixFileSystem() : simulated_;
};

INSTANTIATE_TEST_SUITE_P(Both, FileSystemContract, ::testing::Values("Posix", "Simulated"),
                         [](const auto& test) { return test.param; });

TEST_P(FileSystemContract, OverwritesInPlaceAndFillsGapsWithZeros) {
  Put("f", "abcd");
  const auto file = Must(fs_.OpenForWriting(Path("f")));
  ASSERT_OK(file->Write(1, "X"));
  ASSERT_OK(file->Write(5, "Y"));
  ASSERT_OK(file->Allocate(8));
  ASSERT_OK(file->Allocate(2));
  ASSERT_OK(file->Sync());
  EXPECT_EQ(Get("f"), std::string("aXcd\0Y\0\0", 8));
}

TEST_P(FileSystemContract, MixesDirectAndCachedWrites) {
  alignas(kDirectAlignment) char page[kDirectAlignment];
  std::ranges::fill(page, 'd');
  const auto file = Must(fs_.Create(Path("f")));
  ASSERT_OK(file->Write(0, "overwritten"));
  ASSERT_OK(file->WriteDirect(0, {page, sizeof(page)}));
  ASSERT_OK(file->Write(sizeof(page), "end"));
  EXPECT_EQ(Get("f"), std::string(sizeof(page), 'd') + "end");
}

TEST_P(FileSystemContract, ReadsDirectlyWithAnyAlignment) {
  Put("f", std::string(kDirectAlignment, 'd') + "end");
  const auto file = Must(fs_.OpenForDirectReading(Path("f")));
  alignas(kDirectAlignment) char page[kDirectAlignment];
  ASSERT_OK(file->Read(0, page));
  ASSERT_OK(file->Read(kDirectAlignment, {page + 1, 3}));
  EXPECT_EQ(std::string_view(page, 5), "dendd");
}

TEST_P(FileSystemContract, NamesThePathInEachError) {
  Put("file", "abc");
  const auto not_found = FailsWith(StatusCode::kNotFound, Path("none"));
  EXPECT_THAT(fs_.OpenForReading(Path("none")), not_found);
  EXPECT_THAT(fs_.OpenForWriting(Path("none")), not_found);
  EXPECT_THAT(fs_.Create(Path("none/f")), not_found);
  EXPECT_THAT(fs_.MakeDir(Path("none/d")), not_found);
  EXPECT_THAT(fs_.Remove(Path("none")), not_found);
  EXPECT_THAT(fs_.Rename(Path("none"), Path("g")), not_found);
  EXPECT_THAT(fs_.Link(Path("none"), Path("g")), not_found);
  EXPECT_THAT(fs_.List(Path("none")), not_found);
  EXPECT_THAT(fs_.SyncDir(Path("none")), not_found);
  EXPECT_THAT(fs_.Lock(Path("none")), not_found);
  EXPECT_THAT(fs_.Space(Path("none")), not_found);

  const auto exists = FailsWith(StatusCode::kAlreadyExists, Path("file"));
  EXPECT_THAT(fs_.Create(Path("file")), exists);
  EXPECT_THAT(fs_.MakeDir(Path("file")), exists);
  EXPECT_THAT(fs_.Link(Path("file"), Path("file")), exists);

  char bytes[3];
  EXPECT_THAT(Must(fs_.OpenForReading(Path("file")))->Read(1, bytes),
              FailsWith(StatusCode::kDataLoss, Path("file")));
  EXPECT_THAT(fs_.Remove(dir_.path()), FailsWith(StatusCode::kInternal, "not empty"));
}

TEST_P(FileSystemContract, KeepsAReplacedFileReadable) {
  Put("f", "old");
  const auto reader = Must(fs_.OpenForReading(Path("f")));
  Put("f.tmp", "left by a crash");
  ASSERT_OK(ReplaceFile(fs_, dir_.path(), "f", "newer"));
  std::string bytes(reader->size(), '\0');
  ASSERT_OK(reader->Read(0, bytes));
  EXPECT_EQ(bytes, "old");
  EXPECT_EQ(Get("f"), "newer");
}

TEST_P(FileSystemContract, ListsNamesInOrderWithSizes) {
  Put("c", "abc");
  ASSERT_OK(fs_.MakeDir(Path("b")));
  ASSERT_OK(fs_.MakeDir(Path("b")));
  ASSERT_OK(fs_.Link(Path("c"), Path("a")));
  EXPECT_THAT(
      Must(fs_.List(dir_.path())),
      ElementsAre(FieldsAre("a", false, 3), FieldsAre("b", true, 0), FieldsAre("c", false, 3)));
}

TEST_P(FileSystemContract, LinksASecondNameToTheSameFile) {
  Put("a", "old");
  ASSERT_OK(fs_.Link(Path("a"), Path("b")));
  ASSERT_OK(Must(fs_.OpenForWriting(Path("a")))->Write(0, "new"));
  EXPECT_EQ(Get("b"), "new");
}

TEST_P(FileSystemContract, RenamesAndRemovesWholeTrees) {
  ASSERT_OK(MakeDirs(fs_, Path("a/b/c/")));
  Put("a/b/f", "kept");
  ASSERT_OK(fs_.Rename(Path("a"), Path("z")));
  EXPECT_EQ(Get("z/b/f"), "kept");
  ASSERT_OK(RemoveTree(fs_, Path("z")));
  ASSERT_OK(RemoveTree(fs_, Path("z")));
  EXPECT_THAT(Must(fs_.List(dir_.path())), IsEmpty());
}

TEST_P(FileSystemContract, GivesALockToOneHolderAtATime) {
  auto lock = Must(fs_.Lock(dir_.path()));
  EXPECT_THAT(fs_.Lock(dir_.path()), FailsWith(StatusCode::kFailedPrecondition, "locked"));
  lock.reset();
  EXPECT_OK(fs_.Lock(dir_.path()));
}

TEST(FileFormat, AcceptsOlderVersionsAndRefusesNewerOnes) {
  ByteBuffer header;
  FileFormat{"TEST", 2}.PutHeader(header);
  EXPECT_EQ(header.view(), std::string_view("TEST\2\0\0\0", 8));
  const auto check = [&](FileFormat format, size_t bytes = FileFormat::kHeaderBytes) {
    return format.CheckHeader(header.view().substr(0, bytes), "a/file");
  };
  EXPECT_OK(check({"TEST", 2}));
  EXPECT_OK(check({"TEST", 3}));
  EXPECT_THAT(check({"TEST", 1}), FailsWith(StatusCode::kFailedPrecondition, "a/file"));
  EXPECT_THAT(check({"ELSE", 2}), FailsWith(StatusCode::kDataLoss, "a/file"));
  EXPECT_THAT(check({"TEST", 2}, 7), FailsWith(StatusCode::kDataLoss, "a/file"));
}

}  // namespace
}  // namespace millrace::io
