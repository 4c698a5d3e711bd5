#include "storage/deletions.h"

#include <algorithm>
#include <utility>

#include "base/fingerprint.h"
#include "model/selector_text.h"
#include "storage/lookup.h"

namespace millrace::storage {
namespace {

// Every value that matches starts with one of these. The matcher must need its label.
std::vector<std::string_view> PrefixesOf(const Matcher& matcher) {
  if (const std::vector<std::string>* values = matcher.matching_values())
    return {values->begin(), values->end()};
  return {matcher.required_prefix()};
}

// By label name and prefix: the number of matchers that have it.
using PrefixUses = absl::flat_hash_map<std::pair<std::string_view, std::string_view>, size_t>;

// The matcher that best tells `selector` from the others, as pod="a" does for up{pod="a"} among
// deletes from `up`. Null if none needs its label.
const Matcher* RarestMatcher(const Selector& selector, const PrefixUses& uses) {
  const Matcher* rarest = nullptr;
  std::pair<bool, size_t> lowest;
  for (const Matcher& matcher : selector) {
    if (matcher.Matches("")) continue;
    std::pair<bool, size_t> rank = {false, 0};
    for (const std::string_view prefix : PrefixesOf(matcher))
      rank = std::max(rank, {prefix.empty(), uses.at({matcher.name(), prefix})});
    if (rarest != nullptr && lowest <= rank) continue;
    rarest = &matcher;
    lowest = rank;
  }
  return rarest;
}

}  // namespace

DeletionIndex::DeletionIndex(std::span<const DeletePredicate* const> deletions) {
  for (const DeletePredicate* deletion : deletions) {
    if (deletion->range.empty()) continue;
    bounds_.Extend(deletion->range);
    for (const Selector& selector : deletion->any_of) unfiled_.push_back({deletion, &selector});
  }
  // Testing these costs less than looking up a series' labels.
  constexpr size_t kFewSelectors = 4;
  if (unfiled_.size() <= kFewSelectors) return;

  PrefixUses uses;
  for (const Entry& entry : unfiled_) {
    for (const Matcher& matcher : *entry.selector) {
      for (const std::string_view prefix : PrefixesOf(matcher)) ++uses[{matcher.name(), prefix}];
    }
  }
  for (const Entry& entry : std::exchange(unfiled_, {})) {
    const Matcher* const matcher = RarestMatcher(*entry.selector, uses);
    if (matcher == nullptr) {
      unfiled_.push_back(entry);
      continue;
    }
    Prefixes& prefixes = by_name_[matcher->name()];
    for (const std::string_view prefix : PrefixesOf(*matcher)) {
      prefixes.entries[prefix].push_back(entry);
      const auto at = std::ranges::lower_bound(prefixes.lengths, prefix.size());
      if (at == prefixes.lengths.end() || *at != prefix.size())
        prefixes.lengths.insert(at, prefix.size());
    }
  }
}

size_t DeletionIndex::FindRanges(LabelsView labels, std::vector<TimeRange>& out) const {
  out.clear();
  size_t tested = 0;
  const auto matches = [labels](const Selector& selector) { return Matches(selector, labels); };
  const auto test = [&](const std::vector<Entry>& entries) {
    tested += entries.size();
    for (const Entry& entry : entries) {
      if (matches(*entry.selector) && std::ranges::none_of(entry.deletion->none_of, matches))
        out.push_back(entry.deletion->range);
    }
  };
  test(unfiled_);
  for (const LabelView& label : by_name_.empty() ? LabelsView() : labels) {
    const auto named = by_name_.find(label.name);
    if (named == by_name_.end()) continue;
    const Prefixes& prefixes = named->second;
    for (const size_t length : prefixes.lengths) {
      if (length > label.value.size()) break;
      const auto filed = prefixes.entries.find(label.value.substr(0, length));
      if (filed != prefixes.entries.end()) test(filed->second);
    }
  }
  if (out.size() > 1) std::ranges::sort(out, {}, &TimeRange::min);
  return tested;
}

std::vector<TimeRange> UndeletedParts(TimeRange range, std::span<const TimeRange> deleted) {
  std::vector<TimeRange> parts;
  for (const TimeRange one : deleted) {
    if (!one.Overlaps(range)) continue;
    if (one.min > range.min) parts.push_back({range.min, one.min - 1});
    if (one.max >= range.max) return parts;
    range.min = one.max + 1;
  }
  if (!range.empty()) parts.push_back(range);
  return parts;
}

LookupDeletion LookupDeletion::Of(const DeletePredicate& deletion, TimeRange settled_part) {
  std::string text;
  for (const Selector& selector : deletion.any_of) (text += '+') += FormatSelector(selector);
  for (const Selector& selector : deletion.none_of) (text += '-') += FormatSelector(selector);
  return {&deletion, FingerprintOf(text, 0).low, settled_part};
}

DeletionIndex IndexOfDeletions(std::span<const LookupDeletion> deletions) {
  std::vector<const DeletePredicate*> predicates;
  predicates.reserve(deletions.size());
  for (const LookupDeletion& deletion : deletions) predicates.push_back(deletion.predicate);
  return DeletionIndex(predicates);
}

DeletionIndex IndexOfDeletions(std::span<const std::shared_ptr<const DeletePredicate>> deletions) {
  std::vector<const DeletePredicate*> predicates;
  predicates.reserve(deletions.size());
  for (const auto& deletion : deletions) predicates.push_back(deletion.get());
  return DeletionIndex(predicates);
}

absl::StatusOr<bool> SurvivesDeletions(const DeletionIndex& deletions, TimeRange range,
                                       TimeRange held, SeriesIterator& iter) {
  const TimeRange near = WithMargin(range).Intersect(held);
  std::vector<TimeRange> deleted;
  deletions.FindRanges(iter.labels(), deleted);
  const std::vector<TimeRange> kept = UndeletedParts(near, deleted);
  if (kept.empty()) return false;
  if (kept.front() == near) return true;
  return IsPresentIn(range, kept, iter);
}

}  // namespace millrace::storage
