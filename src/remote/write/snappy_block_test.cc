#include "remote/write/snappy_block.h"

#include <gtest/gtest.h>
#include <snappy.h>

#include <random>

#include "base/bytes.h"

namespace millrace::remote {
namespace {

// Every kind of element, also in forms that libsnappy's own compressor never writes.
std::string RandomElements(std::mt19937_64& random, size_t& size) {
  ByteBuffer out;
  const auto put = [&out](uint64_t number, size_t bytes) {
    out.append({reinterpret_cast<const char*>(&number), bytes});
  };
  for (size_t left = random() % 200; left > 0; --left) {
    const uint64_t kind = size == 0 ? 0 : random() % 4;
    const size_t length = kind == 1 ? 4 + random() % 8 : 1 + random() % (kind == 0 ? 80 : 64);
    const size_t distance =
        1 + random() % std::clamp<size_t>(size, 1, random() % 2 == 0 ? 70 : 2047);
    if (kind == 0) {
      const size_t length_bytes = length > 60 || random() % 8 == 0 ? 1 + random() % 4 : 0;
      put((length_bytes == 0 ? length - 1 : 59 + length_bytes) << 2 | (length - 1) << 8,
          1 + length_bytes);
      for (size_t i = 0; i < length; ++i) put(random(), 1);
    } else if (kind == 1) {
      put(1 | (length - 4) << 2 | distance >> 8 << 5 | distance << 8, 2);
    } else {
      put(kind | (length - 1) << 2 | distance << 8, kind == 2 ? 3 : 5);
    }
    size += length;
  }
  return std::string(out.view());
}

TEST(SnappyBlock, AgreesWithLibsnappyOnWholeAndDamagedBlocks) {
  size_t refused = 0;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    std::mt19937_64 random(seed);
    size_t size = 0;
    std::string elements = RandomElements(random, size);
    const bool is_whole = seed % 2 == 0 || elements.empty();
    if (!is_whole) elements[random() % elements.size()] = static_cast<char>(random());
    if (!is_whole && seed % 5 == 0) elements.resize(random() % elements.size());

    ByteBuffer block;
    PutVarint(block, size);
    block.append(elements);
    std::string expected;
    const bool is_valid = snappy::Uncompress(block.data(), block.size(), &expected);
    ASSERT_TRUE(is_valid || !is_whole) << "seed " << seed;

    // Of their exact sizes, so that ASan sees any overrun.
    const std::vector<char> in(elements.begin(), elements.end());
    std::vector<char> out(size);
    ASSERT_EQ(ExpandSnappyElements({in.data(), in.size()}, out), is_valid) << "seed " << seed;
    ASSERT_TRUE(!is_valid || std::ranges::equal(out, expected)) << "seed " << seed;
    refused += is_valid ? 0 : 1;
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace millrace::remote
