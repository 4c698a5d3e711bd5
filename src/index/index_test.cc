#include <gmock/gmock.h>

#include <map>
#include <numeric>
#include <random>
#include <set>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "index/key_table.h"
#include "index/search.h"
#include "model/selector_text.h"
#include "model/testing/label_text.h"

namespace millrace::index {
namespace {

Buffer<SeriesId> Search(const SeriesIndex& index, const Selector& selector) {
  return Must(FindSeries(
      index, selector, [](Buffer<SeriesId>&) {}, [] { return absl::OkStatus(); }));
}

std::vector<Labels> LabelsInOrder(const SeriesIndex& index, Buffer<SeriesId> series) {
  EXPECT_TRUE(SortByLabels(index, series, [] { return absl::OkStatus(); }).ok());
  std::vector<Labels> all;
  std::vector<LabelView> labels;
  for (const SeriesId id : series) {
    index.ReadLabels(id, labels);
    all.emplace_back(labels);
  }
  return all;
}

// Values share long prefixes and differ in length, which is what the sort's keys must get right.
std::string RandomValue(std::mt19937_64& random) {
  const std::vector<std::string> stems = {
      "a", "ab", "B", "prefix-of-many-bytes-", "é", std::string("x\0", 2)};
  return stems[random() % stems.size()] + (random() % 3 == 0 ? "" : std::to_string(random() % 40));
}

Labels RandomLabels(std::mt19937_64& random) {
  std::map<std::string, std::string> chosen = {{"__name__", Cat("m", random() % 4)}};
  for (const char* name : {"A", "a", "ab", "z"}) {
    if (random() % 3 != 0) chosen[name] = RandomValue(random);
  }
  std::vector<LabelView> labels;
  labels.reserve(chosen.size());
  for (const auto& [name, value] : chosen) labels.push_back({name, value});
  return Labels(labels);
}

Selector RandomSelector(std::mt19937_64& random) {
  const std::vector<std::string> names = {"__name__", "A", "a", "ab", "z", "absent"};
  const std::vector<std::string> patterns = {"",      ".*",    ".+",      "a|ab|",
                                             "m1|m2", "pre.*", "(?i)b.*", ".*[0-3]"};
  Selector selector;
  for (size_t left = random() % 4; left > 0; --left) {
    const auto type = static_cast<MatchType>(random() % 4);
    const std::string value = type >= MatchType::kRegex ? patterns[random() % patterns.size()]
                              : random() % 4 == 0       ? ""
                                                        : RandomValue(random);
    selector.push_back(Must(Matcher::Create(type, names[random() % names.size()], value)));
  }
  return selector;
}

TEST(SeriesIndex, GivesEqualLabelsOneId) {
  SeriesIndex index;
  const Labels first = LabelsOf(R"(up{job="api"})");
  const Labels second = LabelsOf(R"(up{job="db"})");
  EXPECT_EQ(index.Intern(first.view()), 0);
  EXPECT_EQ(index.Intern(second.view()), 1);
  EXPECT_EQ(index.Intern(first.view()), 0);
  EXPECT_EQ(index.size(), 2);
}

TEST(SeriesIndex, FindsAndOrdersWhatAPlainScanDoes) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    std::mt19937_64 random(seed);
    SeriesIndex index;
    std::set<Labels> all;
    for (size_t i = 0; i < size_t{3} << 2 * seed; ++i)
      index.Intern(all.insert(RandomLabels(random)).first->view());
    for (int query = 0; query < 40; ++query) {
      const Selector selector = RandomSelector(random);
      std::vector<Labels> expected;
      std::ranges::copy_if(all, std::back_inserter(expected),
                           [&](const Labels& labels) { return Matches(selector, labels.view()); });
      ASSERT_EQ(LabelsInOrder(index, Search(index, selector)), expected)
          << "seed " << seed << ", " << FormatSelector(selector);
    }
  }
}

TEST(SeriesIndex, OrdersAFewSeriesAmongManyLabels) {
  SeriesIndex index;
  for (int i = 20'000; i > 0; --i) index.Intern(std::vector<LabelView>{{"i", std::to_string(i)}});
  EXPECT_THAT(LabelsInOrder(index, Search(index, SelectorOf(R"({i=~"9|10|11"})"))),
              testing::ElementsAre(LabelsOf(R"({i="10"})"), LabelsOf(R"({i="11"})"),
                                   LabelsOf(R"({i="9"})")));
}

TEST(SeriesIndex, StopsASearchWhenAsked) {
  SeriesIndex index;
  for (int i = 0; i < 10'000; ++i) index.Intern(std::vector<LabelView>{{"i", std::to_string(i)}});
  EXPECT_THAT(FindSeries(
                  index, SelectorOf(R"({i=~"\\d+"})"), [](Buffer<SeriesId>&) {},
                  [] { return absl::CancelledError("left"); })
                  .status(),
              FailsWith(absl::StatusCode::kCancelled, "left"));
}

TEST(KeyTable, FindsKeysInAnyOrderAndCountsTheMissing) {
  std::vector<Fingerprint> keys;
  KeyTable table;
  for (SeriesId id = 0; id < 3000; ++id) {
    keys.push_back(FingerprintOf(std::to_string(id), 0));
    if (id % 10 != 0) table.Add(keys.back(), id);
  }
  std::vector<SeriesId> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  for (const size_t shuffled : {0, 500, 3000}) {
    std::shuffle(order.begin(), order.begin() + shuffled, std::mt19937_64(shuffled));
    std::vector<Fingerprint> asked;
    std::vector<SeriesId> expected;
    for (const SeriesId id : order) {
      asked.push_back(keys[id]);
      expected.push_back(id % 10 != 0 ? id : kNoSeries);
    }
    std::vector<SeriesId> ids(asked.size());
    EXPECT_EQ(table.Find(asked, ids), 300);
    EXPECT_EQ(ids, expected);
  }
}

TEST(KeyTable, TellsApartKeysThatShareTheirHash) {
  KeyTable table;
  for (SeriesId id = 0; id < 200; ++id) table.Add({7, id}, id);
  for (SeriesId id = 0; id < 200; ++id) EXPECT_EQ(table.Find({7, id}), id);
  EXPECT_EQ(table.Find({7, 200}), kNoSeries);
}

}  // namespace
}  // namespace millrace::index
