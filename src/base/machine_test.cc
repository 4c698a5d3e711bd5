#include "base/machine.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <gtest/gtest.h>

namespace millrace::inline base {
namespace {

class CgroupLimit : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(root_); }

  void Put(const std::string& name, const std::string& text) {
    const std::filesystem::path path = root_ + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }

  std::string root_ = ::testing::TempDir() + "cgroup-XXXXXX";
};

TEST_F(CgroupLimit, IsTheLeastOnTheWayToTheRoot) {
  Put("/a/b/c/memory.max", "max");
  Put("/a/b/memory.max", "2000");
  Put("/a/memory.max", "1000");
  EXPECT_EQ(CgroupMemoryLimit("0::/a/b/c\n", root_), 1000U);
  EXPECT_EQ(CgroupMemoryLimit("0::/\n", root_), std::nullopt);
}

TEST_F(CgroupLimit, IsFoundWhereAContainerSeesOnlyItsOwnVersion1Group) {
  Put("/memory/memory.limit_in_bytes", "3000");
  EXPECT_EQ(CgroupMemoryLimit("5:cpu:/x\n4:memory:/docker/abc\n", root_), 3000U);
}

TEST_F(CgroupLimit, OfCoresIsTheQuotaRoundedUp) {
  Put("/a/b/cpu.max", "max 100000");
  Put("/a/cpu.max", "250000 100000");
  Put("/cpu/cpu.cfs_quota_us", "400000");
  Put("/cpu/cpu.cfs_period_us", "100000");
  Put("/cpu/x/cpu.cfs_quota_us", "-1");
  Put("/cpu/x/cpu.cfs_period_us", "100000");
  EXPECT_EQ(CgroupCoreLimit("0::/a/b\n", root_), 3U);
  EXPECT_EQ(CgroupCoreLimit("0::/\n", root_), std::nullopt);
  EXPECT_EQ(CgroupCoreLimit("4:cpu,cpuacct:/x\n", root_), 4U);
  EXPECT_EQ(CgroupCoreLimit("4:cpuset:/x\n", root_), std::nullopt);
}

}  // namespace
}  // namespace millrace::inline base
