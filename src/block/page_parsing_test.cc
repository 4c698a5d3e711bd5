#include <gtest/gtest.h>

#include "block/chunk_format.h"
#include "block/index_pages.h"

namespace millrace::block {
namespace {

bool ReadsBack(const BlockDirectory& directory) {
  ByteBuffer page;
  directory.Put(page);
  return BlockDirectory().Parse(page.view(), kFormatVersion);
}

TEST(BlockPages, HoldOnlySoManySeries) {
  EXPECT_TRUE(ReadsBack({.series = {{.end = 4096}}}));
  EXPECT_FALSE(ReadsBack({.series = {{.end = 4097}}}));
}

TEST(BlockPages, HaveNamesThatRise) {
  const auto with_names = [](const char* first, const char* second) {
    return ReadsBack({.names = {{first, 0, 1}, {second, 1, 2}}, .labels = {{.end = 2}}});
  };
  EXPECT_TRUE(with_names("a", "b"));
  EXPECT_FALSE(with_names("b", "a"));
  EXPECT_FALSE(with_names("a", "a"));
  EXPECT_FALSE(with_names("", "a"));
}

TEST(BlockPages, HaveSampleTimesThatRise) {
  const auto with_times = [](const std::vector<Timestamp>& times) {
    ByteBuffer column;
    PutTimes(times, column);
    ByteReader in(column.view());
    Buffer<Timestamp> read;
    ReadSampleTimes(in, read);
    return in.ok();
  };
  EXPECT_TRUE(with_times({kMinTime, 0, kMaxTime}));
  EXPECT_FALSE(with_times({1, 2, 2}));
  EXPECT_FALSE(with_times({2, 1, 3}));
}

}  // namespace
}  // namespace millrace::block
