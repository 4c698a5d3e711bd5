#include "codec/column/decoding_kernels.h"

#include <random>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "base/testing/vector_targets.h"

namespace millrace::codec {
namespace {

TEST(DecodingKernels, UnpackWhatTheBitReaderGives) {
  std::mt19937_64 random(1);
  OnEveryVectorTarget([&] {
    for (unsigned width = 0; width <= 16; ++width) {
      for (size_t size = 0; size < 20; ++size) {
        std::string bytes(BytesForBits(size * width), 0);
        for (char& byte : bytes) byte = static_cast<char>(random());
        MsbBitReader::Word spare;
        MsbBitReader bits(bytes, spare);
        MsbBitReader plain = bits;
        const uint64_t base = random();
        std::vector<int64_t> values(size);
        values.resize(UnpackNarrowValues(bits, width, static_cast<int64_t>(base), values));
        ASSERT_EQ(values.size(), width <= 14 ? size / 4 * 4 : 0);
        for (const uint64_t value : values) ASSERT_EQ(value, base + plain.Get(width));
        ASSERT_EQ(bits.Peek(), plain.Peek());
      }
    }
  });
}

TEST(DecodingKernels, ConvertDigitsAsACastAndADivisionDoAndLeaveLargeOnes) {
  constexpr int64_t kLimit = int64_t{1} << 51;
  std::mt19937_64 random(2);
  OnEveryVectorTarget([&] {
    for (const int64_t large : {kLimit, -kLimit - 1, INT64_MAX, INT64_MIN}) {
      for (const double scale : {1.0, 1e3, 1e18}) {
        std::vector<int64_t> digits = {0, -1, kLimit - 1, -kLimit};
        while (digits.size() < 64) {
          digits.push_back(static_cast<int64_t>(random()) >> (12 + random() % 52));
        }
        digits.push_back(large);
        digits.resize(128, 7);
        std::vector<FloatBits> values(digits.begin(), digits.end());
        ASSERT_EQ(ConvertSmallDigits(values, scale), 64U);
        for (size_t i = 0; i < digits.size(); ++i) {
          const auto untouched = static_cast<FloatBits>(digits[i]);
          ASSERT_EQ(values[i], i < 64 ? ToBits(static_cast<double>(digits[i]) / scale) : untouched);
        }
      }
    }
  });
}

}  // namespace
}  // namespace millrace::codec
