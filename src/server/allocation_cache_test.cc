#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <thread>
#include <vector>

#include <absl/base/config.h>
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

TEST(AllocationCache, ABlockThatIsUsedAgainIsLargeEnough) {
  for (size_t bytes = 1; bytes < 5000; ++bytes) {
    std::vector<char> block(bytes);  // The last one, a byte smaller, has just been freed.
    ASSERT_GE(malloc_usable_size(block.data()), bytes);
  }
}

#if defined(__cpp_sized_deallocation) && !defined(ABSL_HAVE_ADDRESS_SANITIZER) && \
    !defined(ABSL_HAVE_THREAD_SANITIZER)
// They come back newest first. glibc itself would merge blocks of this size, and cut them anew.
TEST(AllocationCache, KeepsFreedBlocksForTheNextNew) {
  std::thread([] {
    constexpr size_t kBytes = 2000;
    std::array<void*, 20> blocks = {};
    for (void*& block : blocks) block = operator new(kBytes);
    std::array<uintptr_t, 20> freed = {};
    for (size_t i = 0; i < blocks.size(); ++i) {
      freed[i] = reinterpret_cast<uintptr_t>(blocks[i]);
      operator delete(blocks[i], kBytes);
    }
    for (size_t i = blocks.size(); i-- > 0;) {
      blocks[i] = operator new(kBytes);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(blocks[i]), freed[i]);
    }
    for (void* block : blocks) operator delete(block, kBytes);
  }).join();
}
#endif

TEST(AllocationCache, AThreadKeepsLittleAndNothingOnceItEnds) {
  const auto churn = [] { FilledBlocks(10'000, std::vector<uint8_t>(2000)).clear(); };
  const size_t before = mallinfo2().uordblks;
  churn();
  for (int i = 0; i < 20; ++i) std::thread(churn).join();
  EXPECT_LT(mallinfo2().uordblks, before + (512 << 10));
}

}  // namespace
}  // namespace millrace::server
