#include "index/search.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include <absl/container/flat_hash_map.h>

// Postings are never intersected. The label name whose matchers admit the fewest series supplies
// the candidates, and the other matchers are tested against each candidate's own labels. So the
// cost depends on the most selective matcher.
//
// For {job="api", pod=~"web-.*"}, where job="api" has 50 series and pod has a million values, the
// regular expression runs on at most 50 values.

namespace millrace::index {
namespace {

constexpr size_t kStepsBetweenChecks = 4096;

// All the matchers on one label name.
struct NameTest {
  NameId name = kNoSymbol;
  std::vector<const Matcher*> matchers;
  bool required = false;  // A series without the label fails.
  const std::vector<std::string>* values = nullptr;

  bool Admits(std::string_view value) const {
    return std::ranges::all_of(matchers, [value](const Matcher* m) { return m->Matches(value); });
  }
};

struct Driver {
  const NameTest* test = nullptr;
  std::vector<LabelId> labels;
  uint64_t series = 0;
};

// Those with listed values come first, then those with the fewest values: the cheapest to try.
std::vector<NameTest> GroupByName(const LabelPool& pool, std::span<const Matcher> selector) {
  absl::flat_hash_map<NameId, NameTest> by_name;
  for (const Matcher& matcher : selector) {
    const NameId name = pool.FindName(matcher.name());
    NameTest& test = by_name[name];
    test.name = name;
    test.matchers.push_back(&matcher);
    test.required = test.required || !matcher.Matches("");
    if (matcher.matching_values() != nullptr) test.values = matcher.matching_values();
  }
  std::vector<std::pair<size_t, NameId>> order;
  for (const auto& [name, test] : by_name) {
    order.emplace_back(name == kNoSymbol || test.values != nullptr ? 0 : pool.value_count(name),
                       name);
  }
  std::ranges::sort(order);
  std::vector<NameTest> tests;
  tests.reserve(order.size());
  for (const auto& [cost, name] : order) tests.push_back(std::move(by_name[name]));
  return tests;
}

absl::StatusOr<Driver> AdmittedLabels(const LabelPool& pool, const NameTest& test,
                                      KeepGoing keep_going) {
  Driver driver = {.test = &test};
  const auto consider = [&](LabelId label) {
    if (label == kNoSymbol || !test.Admits(pool.value_of(label))) return;
    driver.labels.push_back(label);
    driver.series += pool.series_count(label);
  };
  if (test.name == kNoSymbol) return driver;
  if (test.values != nullptr) {
    for (const std::string& value : *test.values) consider(pool.Find(test.name, value));
    return driver;
  }
  size_t steps = 0;
  for (LabelId at = pool.newest_label(test.name); at != kNoSymbol; at = pool.older_label(at)) {
    if (++steps % kStepsBetweenChecks == 0) MR_TRY(keep_going());
    consider(at);
  }
  return driver;
}

// Picks the label name that supplies the candidates. Its `test` is null if every series is one.
absl::StatusOr<Driver> ChooseDriver(const LabelPool& pool, std::span<const NameTest> tests,
                                    KeepGoing keep_going) {
  Driver best;
  for (const NameTest& test : tests) {
    if (!test.required) continue;
    const bool must_scan = test.name != kNoSymbol && test.values == nullptr;
    if (best.test != nullptr && must_scan && pool.value_count(test.name) > best.series) break;
    MR_ASSIGN(Driver driver, AdmittedLabels(pool, test, keep_going));
    if (best.test == nullptr || driver.series < best.series) best = std::move(driver);
  }
  return best;
}

// Tests series by their own labels. Evaluates the matchers only once for each distinct label.
class ListFilter {
 public:
  ListFilter(const SeriesIndex& index, std::span<const NameTest> tests, const NameTest* passed)
      : index_(index) {
    for (const NameTest& test : tests) {
      if (&test == passed || (test.name == kNoSymbol && !test.required)) continue;
      tests_[test.name] = &test;
      required_ += test.required ? 1 : 0;
    }
    if (!tests_.empty()) outcomes_.resize(index.labels().size(), kUnchecked);
  }

  bool passes_all() const { return tests_.empty(); }

  bool Passes(SeriesId series) {
    size_t satisfied = 0;
    bool rejected = false;
    index_.ForEachLabel(series, [&](LabelId label) {
      if (outcomes_[label] == kUnchecked) outcomes_[label] = Evaluate(label);
      satisfied += outcomes_[label] == kSatisfies ? 1 : 0;
      rejected |= outcomes_[label] == kRejects;
    });
    return !rejected && satisfied == required_;
  }

 private:
  enum Outcome : uint8_t { kUnchecked, kNeutral, kSatisfies, kRejects };

  Outcome Evaluate(LabelId label) const {
    const auto found = tests_.find(index_.labels().name_of(label));
    if (found == tests_.end()) return kNeutral;
    if (!found->second->Admits(index_.labels().value_of(label))) return kRejects;
    return found->second->required ? kSatisfies : kNeutral;
  }

  const SeriesIndex& index_;
  absl::flat_hash_map<NameId, const NameTest*> tests_;
  size_t required_ = 0;
  Buffer<Outcome> outcomes_;
};

}  // namespace

absl::StatusOr<Buffer<SeriesId>> FindSeries(const SeriesIndex& index,
                                            std::span<const Matcher> selector,
                                            absl::FunctionRef<void(Buffer<SeriesId>&)> narrow,
                                            KeepGoing keep_going) {
  // Ignore series that are added during the search. They may have label names that were absent when
  // the matchers were grouped.
  const SeriesId known = index.size();
  const std::vector<NameTest> tests = GroupByName(index.labels(), selector);
  MR_ASSIGN(const Driver driver, ChooseDriver(index.labels(), tests, keep_going));

  Buffer<SeriesId> found;
  if (driver.test == nullptr) {
    found.resize(known);
    std::iota(found.begin(), found.end(), 0);
  } else {
    found.reserve(driver.series);
    for (const LabelId label : driver.labels) index.labels().AppendPostings(label, found);
    found.SetEnd(
        std::remove_if(found.begin(), found.end(), [known](SeriesId id) { return id >= known; }));
  }
  narrow(found);
  if (found.empty()) return found;

  ListFilter filter(index, tests, driver.test);
  if (filter.passes_all()) return found;
  SeriesId* kept = found.begin();
  for (size_t i = 0; i < found.size(); ++i) {
    if (i % kStepsBetweenChecks == 0) MR_TRY(keep_going());
    if (filter.Passes(found[i])) *kept++ = found[i];
  }
  found.SetEnd(kept);
  return found;
}

}  // namespace millrace::index
