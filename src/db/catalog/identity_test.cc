#include "db/catalog/identity.h"

#include "db/testing/db_fixture.h"
#include "io/files.h"

namespace millrace::db {
namespace {

class Identity : public DbTest {
 protected:
  std::string IdAfterRestart() {
    EXPECT_OK(db.Open());
    return db->store_id();
  }
};

TEST_F(Identity, HasItsGoldenBytes) {
  ASSERT_OK(SaveIdentity(
      db.fs, ".",
      {"000102030405060708090a0b0c0d0e0f", 26, {"20241004T000000.000Z 0123456789abcdef"}}));
  EXPECT_EQ(Must(io::ReadFile(db.fs, "./IDENTITY")),
            std::string("MRID\1\0\0\0\n", 9) +
                "store 000102030405060708090a0b0c0d0e0f\n"
                "blocks 26\n"
                "snapshot 20241004T000000.000Z 0123456789abcdef\n"
                "crc32c 2e406f54\n");
}

TEST_F(Identity, OutlastsAPowerCutAndGoesWithASnapshot) {
  const std::string id = IdAfterRestart();
  db.LosePower();
  EXPECT_EQ(IdAfterRestart(), id);
  db.Put("up", {{1, 1}});
  ASSERT_OK(db.fs.CopyTree("data/snapshots/" + Must(db->CreateSnapshot(false)), "copy"));
  db.options.dir = "copy";
  EXPECT_EQ(IdAfterRestart(), id);
  db.options.dir = "other";
  EXPECT_NE(IdAfterRestart(), id);
}

TEST_F(Identity, IsNewInAnEmptiedDirectory) {
  const std::string id = IdAfterRestart();
  db.Close();
  ASSERT_OK(io::RemoveTree(db.fs, "data/wal"));
  ASSERT_OK(db.fs.Remove("data/MANIFEST"));
  EXPECT_NE(IdAfterRestart(), id);
}

TEST_F(Identity, IsNewOnceDamagedButANewerFormatIsRefused) {
  const std::string id = IdAfterRestart();
  db.Close();
  ASSERT_OK(db.fs.FlipByte("data/IDENTITY", 4, 2));
  EXPECT_TRUE(absl::IsFailedPrecondition(db.Open()));
  ASSERT_OK(db.fs.FlipByte("data/IDENTITY", 4, 2));
  ASSERT_OK(db.fs.FlipByte("data/IDENTITY", 20, 1));
  EXPECT_EQ(Must(db.Verify()).damaged.at(0).path, "data/IDENTITY");
  EXPECT_NE(IdAfterRestart(), id);
  db.Close();
  EXPECT_TRUE(Must(db.Verify()).damaged.empty());
}

TEST_F(Identity, IsNotNeededToStartOnAFullDisk) {
  ASSERT_OK(db.Open());
  db.PutAndFlush("up", {{1, 1}});
  db.Close();
  ASSERT_OK(db.fs.Remove("data/IDENTITY"));
  db.fs.SetCapacity(db.fs.used_bytes());
  const std::string id = Must(OpenIdentity(db.fs, "data", {}, /*is_new_store=*/false)).id;
  EXPECT_EQ(id.size(), 32);
  EXPECT_TRUE(absl::IsNotFound(LoadIdentity(db.fs, "data").status()));
}

TEST_F(Identity, ListsOnlyTheLatestSnapshots) {
  StoreIdentity identity;
  identity.snapshots.resize(StoreIdentity::kMaxSnapshots, "later");
  identity.snapshots.front() = "first";
  identity.AddSnapshot("last", {});
  EXPECT_EQ(identity.snapshots.size(), StoreIdentity::kMaxSnapshots);
  EXPECT_EQ(identity.snapshots.front(), "later");
  EXPECT_TRUE(identity.snapshots.back().starts_with("last "));
}

}  // namespace
}  // namespace millrace::db
