#include "cli/compare/record_sorter.h"

#include <algorithm>
#include <random>

#include "base/testing/status_matchers.h"
#include "base/text.h"

namespace millrace::cli {
namespace {

TEST(RecordSorter, SortsStablyWhateverPartFitsInMemory) {
  using Record = std::pair<std::string, std::string>;
  std::mt19937 random(1);
  std::vector<Record> records = {{"", ""}};
  // More than the spool keeps in memory.
  for (int i = 0; i < 600; ++i)
    records.emplace_back(Cat(random() % 40), Cat(i, std::string(random() % 10'000, 'x')));
  std::vector<Record> expected = records;
  std::ranges::stable_sort(expected, {}, &Record::first);

  for (const size_t memory_bytes : {1, 100'000, 1 << 24}) {
    RecordSorter sorter(memory_bytes);
    for (const auto& [key, value] : records) ASSERT_OK(sorter.Add(key, value));
    ASSERT_OK(sorter.Sort());
    std::vector<Record> sorted;
    while (!sorter.done()) {
      sorted.emplace_back(sorter.key(), sorter.value());
      ASSERT_OK(sorter.Next());
    }
    EXPECT_TRUE(sorted == expected) << memory_bytes;
  }
}

}  // namespace
}  // namespace millrace::cli
