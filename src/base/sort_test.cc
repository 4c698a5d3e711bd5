#include "base/sort.h"

#include <random>
#include <vector>

#include <gtest/gtest.h>

namespace millrace::inline base {
namespace {

std::vector<int> RandomNumbersBelow(int limit) {
  std::mt19937_64 random(limit);
  std::vector<int> numbers(100'000);
  for (int& number : numbers) number = static_cast<int>(random() % limit);
  return numbers;
}

TEST(SortInPieces, SortsHoweverManyItemsAreEqual) {
  for (const int limit : {1, 2, 3, 1000, 1'000'000'000}) {
    std::vector<int> numbers = RandomNumbersBelow(limit);
    std::vector<int> expected = numbers;
    std::sort(expected.begin(), expected.end());
    EXPECT_TRUE(
        SortInPieces(std::span(numbers), std::less(), [] { return absl::OkStatus(); }).ok());
    EXPECT_TRUE(numbers == expected) << limit;
  }
}

TEST(SortInPieces, StopsOnRequestAndLosesNothing) {
  std::vector<int> numbers = RandomNumbersBelow(1000);
  std::vector<int> expected = numbers;
  int checks = 0;
  const auto until_second = [&] {
    return ++checks < 2 ? absl::OkStatus() : absl::CancelledError();
  };
  EXPECT_TRUE(absl::IsCancelled(SortInPieces(std::span(numbers), std::less(), until_second)));
  EXPECT_FALSE(std::is_sorted(numbers.begin(), numbers.end()));
  std::sort(numbers.begin(), numbers.end());
  std::sort(expected.begin(), expected.end());
  EXPECT_TRUE(numbers == expected);
}

}  // namespace
}  // namespace millrace::inline base
