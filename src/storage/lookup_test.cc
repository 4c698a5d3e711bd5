#include "storage/lookup.h"

#include <random>
#include <set>

#include "base/testing/status_matchers.h"

namespace millrace::storage {
namespace {

// Covers long common prefixes, zero bytes, high bytes, and strings that are prefixes of others.
TEST(FirstInOrder, SortsAsStringsCompare) {
  const std::vector<std::string> parts = {"a", "\xff", "a-part-of-many-bytes", std::string(1, '\0'),
                                          std::string(9, '\0')};
  for (uint64_t seed = 0; seed < 8; ++seed) {
    std::mt19937_64 random(seed);
    std::set<std::string> all;
    for (size_t i = 0; i < seed * seed * 100; ++i) {
      std::string text = seed % 2 == 0 ? "" : "shared-by-all-";
      for (size_t left = random() % 9; left > 0; --left) text += parts[random() % parts.size()];
      all.insert(text);
    }
    std::vector<std::string_view> texts(all.begin(), all.end());
    std::ranges::shuffle(texts, random);
    std::vector<std::string> expected(all.begin(), all.end());
    ASSERT_EQ(Must(FirstInOrder(texts, SIZE_MAX, {})), expected) << "seed " << seed;
    expected.resize(all.size() / 2);
    ASSERT_EQ(Must(FirstInOrder(texts, expected.size(), {})), expected) << "seed " << seed;
  }
}

}  // namespace
}  // namespace millrace::storage
