#include <malloc.h>

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

namespace millrace::server {
namespace {

using FilledBlocks = std::vector<std::vector<uint8_t>>;

void ReplaceBlocks(FilledBlocks& blocks, uint64_t seed) {
  std::mt19937_64 random(seed);
  for (int i = 0; i < 5000; ++i) {
    const size_t place = random() % blocks.size();
    const auto mark = static_cast<uint8_t>(place);
    ASSERT_EQ(std::ranges::count(blocks[place], mark), blocks[place].size());
    blocks[place] = std::vector<uint8_t>(random() % (i % 8 == 0 ? 5000 : 100), mark);
  }
}

TEST(AllocationCache, BlocksStayWholeAsTheyPassBetweenThreads) {
  FilledBlocks blocks(250);
  for (uint64_t seed = 0; seed < 3; ++seed) {
    std::thread([&] { ReplaceBlocks(blocks, seed); }).join();
    ReplaceBlocks(blocks, seed + 100);
  }
}

TEST(AllocationCache, AThreadKeepsLittleAndNothingOnceItEnds) {
  const auto churn = [] { FilledBlocks(10'000, std::vector<uint8_t>(2000)).clear(); };
  const size_t before = mallinfo2().uordblks;
  churn();
  for (int i = 0; i < 20; ++i) std::thread(churn).join();
  EXPECT_LT(mallinfo2().uordblks, before + (512 << 10));
}

}  // namespace
}  // namespace millrace::server
