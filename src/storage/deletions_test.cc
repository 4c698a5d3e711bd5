#include "storage/deletions.h"

#include <random>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "model/testing/label_text.h"

namespace millrace::storage {
namespace {

using SharedDeletions = std::vector<std::shared_ptr<const DeletePredicate>>;

TEST(DeletionIndex, FindsWhatTestingEveryDeleteFinds) {
  const std::vector<std::string> matchers = {
      R"(a="1")",   R"(a="12")",    R"(a=~"1.*")", R"(a=~"1|2")",    R"(a=~"1|")", R"(a!="1")",
      R"(a!="")",   R"(b=~".*2")",  R"(b="")",     R"(b=~"(?i)X")",  R"(b="x")",   R"(b!~"1.*")",
      R"(b=~".+")", R"(b=~"12.+")", R"(b="2")",    R"(__name__="m")"};
  const std::vector<std::string> values = {"1", "12", "123", "2", "x"};
  std::mt19937_64 random(1);
  const auto any_selector = [&] {
    std::string text = matchers[random() % matchers.size()];
    while (random() % 2 == 0) text += "," + matchers[random() % matchers.size()];
    return SelectorOf(Cat("{", text, "}"));
  };
  for (int round = 0; round < 40; ++round) {
    SharedDeletions deletions;
    for (Timestamp time = 0; time < round; ++time) {
      DeletePredicate deletion = {.any_of = {any_selector()}, .range = {time, time}};
      if (random() % 4 == 0) deletion.any_of.push_back(any_selector());
      if (random() % 4 == 0) deletion.none_of.push_back(any_selector());
      deletions.push_back(std::make_shared<DeletePredicate>(std::move(deletion)));
    }
    const DeletionIndex index = IndexOfDeletions(deletions);
    for (int i = 0; i < 30; ++i) {
      const Labels labels =
          LabelsOf(Cat("m{", i % 3 == 0 ? "c" : "a", "=\"", values[random() % 5], "\",",
                       i % 4 == 0 ? "d" : "b", "=\"", values[random() % 5], "\"}"));
      std::vector<TimeRange> expected;
      for (const auto& deletion : deletions) {
        if (deletion->AppliesTo(labels.view())) expected.push_back(deletion->range);
      }
      std::vector<TimeRange> found;
      index.FindRanges(labels.view(), found);
      found.erase(std::unique(found.begin(), found.end()), found.end());
      ASSERT_TRUE(found == expected) << round << ": " << FormatLabels(labels.view());
    }
  }
}

TEST(DeletionIndex, TestsASeriesOnlyAgainstTheDeletesThatNameIt) {
  SharedDeletions deletions;
  for (int i = 100; i < 400; ++i) {
    const std::string text =
        Cat("m{pod", i % 2 == 0 ? "=\"" : "=~\"", i, i % 2 == 0 ? "" : "-.*", "\"}");
    deletions.push_back(
        std::make_shared<DeletePredicate>(DeletePredicate{.any_of = {SelectorOf(text)}}));
  }
  const DeletionIndex index = IndexOfDeletions(deletions);
  for (const auto& [pod, matching] :
       {std::pair("100", 1U), {"101-a", 1U}, {"101", 0U}, {"500", 0U}}) {
    const Labels labels = LabelsOf(Cat("m{pod=\"", pod, "\"}"));
    std::vector<TimeRange> found;
    EXPECT_EQ(index.FindRanges(labels.view(), found), matching) << pod;
    EXPECT_EQ(found.size(), matching) << pod;
  }
}

}  // namespace
}  // namespace millrace::storage
