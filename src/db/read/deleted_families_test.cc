#include "base/text.h"
#include "db/testing/db_fixture.h"
#include "io/files.h"
#include "tenancy/stored_family.h"

namespace millrace::db {
namespace {

class DeletedMetadata : public DbTest {
 protected:
  using Names = std::vector<std::string>;

  void SetUp() override { ASSERT_OK(db.Open()); }

  void Describe(const std::string& family) {
    ASSERT_OK(WriteAndWait(*db, {}, {{.family = family, .help = "Help of " + family}}).status);
  }
  void Delete(std::string_view selector, TimeRange range = {}) {
    ASSERT_OK(db->Delete({SelectorOf(selector)}, range));
  }
  Names Described() {
    Names names;
    for (const MetricMetadata& entry : Must(db->ReadMetadata({}))) names.push_back(entry.family);
    return names;
  }
  Names FilesWith(std::string_view text) {
    Names found;
    for (const std::string_view part : {"", "blocks", "wal"}) {
      for (const std::string& path : db.Files(part)) {
        if (io::ReadFile(db.fs, path).value_or("").find(text) != std::string::npos)
          found.push_back(path);
      }
    }
    return found;
  }
};

TEST_F(DeletedMetadata, GoesWithTheLastSeriesAndIsInNoFileAfterACleaning) {
  db.Put(R"(secret_bucket{job="a"})", {{kNow - 20 * kDayMs, 1}});
  db.Put(R"(secret_count{job="b"})", {{kNow - 20 * kDayMs, 1}});
  db.Put("kept", {{kNow, 1}});
  for (const char* family : {"kept", "secret", "without_series"}) Describe(family);
  ASSERT_OK(db->Flush());  // The metadata is in the newest block, and the series in another.
  Describe("secret");
  Delete(R"({job="a"})");
  EXPECT_EQ(Described(), (Names{"kept", "secret", "without_series"}));

  Delete(R"({job="b"})", {.max = kNow - 10 * kDayMs});
  const Names left = {"kept", "without_series"};
  EXPECT_EQ(Described(), left);
  db.LosePower();
  ASSERT_OK(db.Open());
  EXPECT_EQ(Described(), left);
  EXPECT_THAT(FilesWith("secret"), testing::Contains("data/DELETES"));
  ASSERT_OK(db->CleanTombstones());
  EXPECT_EQ(db->stats().tombstones, 0);
  EXPECT_EQ(Described(), left);
  EXPECT_EQ(FilesWith("secret"), Names());
}

TEST_F(DeletedMetadata, WithoutSeriesGoesByItsNameAndCanBeWrittenAgain) {
  Describe("m");
  Delete(R"({job!="a"})");
  Delete("m", {1, 2});
  EXPECT_EQ(Described(), Names{"m"});
  Delete("m");
  EXPECT_EQ(Described(), Names());
  Describe("m");
  ASSERT_OK(db->CleanTombstones());
  EXPECT_EQ(Described(), Names{"m"});
}

TEST_F(DeletedMetadata, OfATenantGoesByItsOwnSeries) {
  for (const char* tenant : {"a", "b"}) {
    db.Put(Cat("m{tenant_id=\"", tenant, "\"}"), {{kNow, 1}});
    Describe(tenancy::StoredFamily{tenant, "m"}.Format());
  }
  Delete(R"(m{tenant_id="a"})");
  EXPECT_EQ(Described(), (Names{tenancy::StoredFamily{"b", "m"}.Format()}));
}

TEST_F(DeletedMetadata, GoesOnceADamagedBlockCanBeReadAgain) {
  db.PutAndFlush("kept", {{kNow - 400 * kDayMs, 1}});
  const std::string old_block = db.Files("blocks").front();
  db.Put(R"(secret{job="a"})", {{kNow, 1}});
  for (const char* family : {"kept", "secret", "without_series"}) Describe(family);
  const size_t last_byte = Must(io::ReadFile(db.fs, old_block)).size() - 1;
  db.Close();
  ASSERT_OK(db.fs.FlipByte(old_block, last_byte));
  ASSERT_OK(db.Open());
  Delete(R"({__name__=~"s.+|kept",job="a"})", {.min = kNow});
  EXPECT_THAT(db->CleanTombstones(), FailsWith(absl::StatusCode::kDataLoss, "help texts"));

  db.LosePower();
  ASSERT_OK(db.fs.FlipByte(old_block, last_byte));
  ASSERT_OK(db.Open());
  ASSERT_OK(db->CleanTombstones());
  EXPECT_EQ(Described(), (Names{"kept", "without_series"}));
  EXPECT_EQ(FilesWith("secret"), Names());
  EXPECT_EQ(db->stats().tombstones, 0);
}

}  // namespace
}  // namespace millrace::db
