#include "model/labels.h"

#include "base/testing/status_matchers.h"
#include "model/time.h"

namespace millrace::inline model {
namespace {

using LabelList = std::vector<LabelView>;

TEST(Labels, AreSortedAndLoseEmptyValues) {
  LabelList labels = {{"job", "api"}, {"env", ""}, {"__name__", "up"}, {"Zone.é", "a\n"}};
  ASSERT_OK(CanonicalizeSeries(labels, {.max_labels = 3}));
  EXPECT_EQ(FormatLabels(labels), R"(up{"Zone.é"="a\n", job="api"})");
}

TEST(Labels, AreRefusedWithTheRuleThatTheyBreak) {
  const std::pair<LabelList, const char*> cases[] = {
      {{{"a", "1"}}, "no metric name"},
      {{{"__name__", ""}}, "no metric name"},
      {{{"", ""}}, "name is empty"},
      {{{"a", "1"}, {"b", "1"}, {"a", "1"}}, R"("a" is repeated)"},
      {{{"a", "\xff"}}, "invalid UTF-8"},
      {{{"\xff", "a"}}, "invalid UTF-8"},
      {{{"name", "1234567"}}, "--write.max-label-bytes"},
      {{{"a", "1"}, {"b", "1"}, {"c", "1"}, {"d", "1"}}, "--write.max-labels"}};
  for (auto [labels, cause] : cases) {
    EXPECT_THAT(CanonicalizeSeries(labels, {.max_labels = 3, .max_label_bytes = 10}),
                FailsWith(absl::StatusCode::kInvalidArgument, cause));
  }
}

TEST(Labels, OrderByUnsignedBytesLabelByLabel) {
  const LabelList rising[] = {{},           {{"a", "z"}}, {{"a", "z"}, {"b", "1"}}, {{"a", "zz"}},
                              {{"a", "é"}}, {{"aa", "a"}}};
  for (size_t i = 1; i < std::size(rising); ++i) {
    EXPECT_TRUE(std::is_lt(CompareLabels(rising[i - 1], rising[i]))) << i;
  }
}

TEST(Labels, OwnTheirTextThroughCopiesAndMoves) {
  std::string value = "1";
  Labels original(LabelList{{"a", value}});
  value = "2";
  const Labels copy = original;
  const LabelsView view = original.view();
  const Labels moved = std::move(original);
  EXPECT_EQ(FormatLabels(view), R"({a="1"})");
  EXPECT_TRUE(copy == moved);
}

TEST(TimeRange, IncludesBothEndsAndTheExtremes) {
  EXPECT_TRUE((TimeRange{1, 2}.Overlaps({2, 3})));
  EXPECT_FALSE((TimeRange{1, 2}.Overlaps({3, 4})));
  EXPECT_FALSE(TimeRange().Overlaps(TimeRange::Empty()));
  TimeRange range = TimeRange::Empty();
  range.Extend({kMaxTime, kMaxTime});
  EXPECT_EQ(range, (TimeRange{kMaxTime, kMaxTime}));
  EXPECT_EQ(SaturatingAdd(kMaxTime - 1, 2), kMaxTime);
  EXPECT_EQ(SaturatingAdd(kMinTime + 1, -2), kMinTime);
}

}  // namespace
}  // namespace millrace::inline model
