#include "block/selection.h"

#include <algorithm>
#include <optional>

#include "block/postings_reader.h"
#include "block/series_bitmap.h"

namespace millrace::block {
namespace {

// Testing the labels of one series costs about as much as reading this many bytes of postings, or
// matching this many values.
constexpr size_t kPostingsBytesPerTest = 64;
constexpr size_t kValuesPerTest = 4;

constexpr size_t kStepsPerCheck = 1024;

// A matcher, with the postings of the values for which its result differs from that for an absent
// label. For job="api" those are the series to keep, and for job!="api" the series to drop.
struct Term {
  const Matcher* matcher;
  bool excludes;  // It matches an absent label, so the series of `lists` are the ones that fail.
  std::vector<PostingsRef> lists;
  uint64_t bytes = 0;
};

// Narrows the candidates by one matcher after another, the cheapest first. Once they are few, it is
// cheaper to test their own labels than to read further postings.
class Selection {
 public:
  Selection(const BlockReader& block, TimeRange range, const storage::ReadContext& context)
      : block_(block),
        range_(range),
        context_(context),
        scratch_(context.memory),
        postings_(block, context) {
    for (const PageEntry& page : block.directory().series) {
      if (!page.range.Overlaps(range)) continue;
      if (window_.empty()) window_.begin = page.begin;
      window_.end = page.end;
    }
    count_ = window_.size();
  }

  absl::Status Narrow(std::span<const Matcher> selector);
  absl::StatusOr<std::vector<uint32_t>> Collect(size_t enough, MemoryReservation& reservation);

 private:
  // Label numbers.
  struct Values {
    uint32_t begin = 0;
    uint32_t end = 0;
  };

  Values ValuesOf(std::string_view name) const;
  absl::StatusOr<std::string_view> ValueAt(uint32_t label);
  // The first of `values` for which `is_before` is false.
  absl::StatusOr<uint32_t> Partition(Values values,
                                     absl::FunctionRef<bool(std::string_view)> is_before);

  absl::Status AddHeldLabel(uint32_t label, Term& term);
  absl::Status LookUp(std::span<const std::string> wanted, Term& term);
  absl::Status Scan(Term& term);
  absl::Status Apply(const Term& term);
  SeriesBitmap& Candidates();
  absl::Status Filter(const PageEntry& entry, size_t first, std::vector<uint32_t>& found);
  absl::Status Step() {
    return ++steps_ % kStepsPerCheck == 0 ? context_.Check() : absl::OkStatus();
  }

  const BlockReader& block_;
  const TimeRange range_;
  const storage::ReadContext& context_;
  MemoryReservation scratch_;
  size_t steps_ = 0;

  SeriesWindow window_;
  std::optional<SeriesBitmap> candidates_;  // All of the window if absent.
  size_t count_ = 0;
  Selector deferred_;

  HeldPage<LabelPage> labels_;
  PostingsReader postings_;
  LabelResolver resolver_;
};

absl::Status Selection::Narrow(std::span<const Matcher> selector) {
  std::vector<Term> listed;
  std::vector<Term> scanned;
  for (const Matcher& matcher : selector) {
    if (count_ == 0) return absl::OkStatus();
    if (matcher.type() == MatchType::kRegex && matcher.value() == ".*") continue;
    Term term = {&matcher, matcher.Matches("")};
    if (const Values all = ValuesOf(matcher.name()); !term.excludes && all.begin == all.end) {
      count_ = 0;  // No series has the label.
      return absl::OkStatus();
    }
    if (!term.excludes && matcher.matching_values() != nullptr) {
      MR_TRY(LookUp(*matcher.matching_values(), term));
    } else if (term.excludes && matcher.type() == MatchType::kNotEqual) {
      MR_TRY(LookUp({&matcher.value(), 1}, term));
    } else {
      scanned.push_back(std::move(term));
      continue;
    }
    listed.push_back(std::move(term));
  }
  const auto rank = [](const Term& term) { return std::pair(term.excludes, term.bytes); };
  std::ranges::sort(listed, {}, rank);
  std::ranges::sort(scanned, {}, rank);
  for (const Term& term : listed) MR_TRY(Apply(term));
  for (Term& term : scanned) MR_TRY(Scan(term));
  return absl::OkStatus();
}

Selection::Values Selection::ValuesOf(std::string_view name) const {
  const auto& names = block_.directory().names;
  const auto found = std::ranges::lower_bound(names, name, {}, &LabelName::name);
  return found != names.end() && found->name == name ? Values{found->begin, found->end} : Values{};
}

absl::StatusOr<std::string_view> Selection::ValueAt(uint32_t label) {
  MR_TRY(Step());
  MR_TRY(HoldLabel(block_, label, labels_));
  return labels_.page->value(label - labels_.entry.begin);
}

absl::StatusOr<uint32_t> Selection::Partition(Values values,
                                              absl::FunctionRef<bool(std::string_view)> is_before) {
  while (values.begin < values.end) {
    const uint32_t middle = values.begin + (values.end - values.begin) / 2;
    MR_ASSIGN(const std::string_view value, ValueAt(middle));
    if (is_before(value)) {
      values.begin = middle + 1;
    } else {
      values.end = middle;
    }
  }
  return values.begin;
}

absl::Status Selection::AddHeldLabel(uint32_t label, Term& term) {
  const PostingsRef& list = labels_.page->postings[label - labels_.entry.begin];
  if (list.first_series >= window_.end) return absl::OkStatus();
  if (term.lists.size() == term.lists.capacity()) {
    MR_TRY(scratch_.Grow(term.lists.size() * sizeof(PostingsRef)));
  }
  term.lists.push_back(list);
  term.bytes += list.size;
  return absl::OkStatus();
}

absl::Status Selection::LookUp(std::span<const std::string> wanted, Term& term) {
  Values values = ValuesOf(term.matcher->name());
  for (const std::string& one : wanted) {
    MR_ASSIGN(values.begin, Partition(values, [&](std::string_view value) { return value < one; }));
    if (values.begin == values.end) break;
    MR_ASSIGN(const std::string_view value, ValueAt(values.begin));
    if (value == one) MR_TRY(AddHeldLabel(values.begin, term));
  }
  return absl::OkStatus();
}

absl::Status Selection::Scan(Term& term) {
  if (count_ == 0) return absl::OkStatus();
  Values values = ValuesOf(term.matcher->name());
  if (const std::string_view prefix = term.matcher->required_prefix(); !prefix.empty()) {
    MR_ASSIGN(values.begin,
              Partition(values, [&](std::string_view value) { return value < prefix; }));
    MR_ASSIGN(values.end,
              Partition(values, [&](std::string_view value) { return value.starts_with(prefix); }));
  }
  if (values.end - values.begin > count_ * kValuesPerTest) {
    deferred_.push_back(*term.matcher);
    return absl::OkStatus();
  }
  for (uint32_t label = values.begin; label < values.end; ++label) {
    MR_ASSIGN(const std::string_view value, ValueAt(label));
    if (term.matcher->Matches(value) != term.excludes) MR_TRY(AddHeldLabel(label, term));
  }
  return Apply(term);
}

absl::Status Selection::Apply(const Term& term) {
  if (count_ == 0 || (term.excludes && term.lists.empty())) return absl::OkStatus();
  if (term.bytes > count_ * kPostingsBytesPerTest) {
    deferred_.push_back(*term.matcher);
    return absl::OkStatus();
  }
  uint64_t lowest = window_.end;
  for (const PostingsRef& list : term.lists) lowest = std::min<uint64_t>(lowest, list.first_series);
  SeriesBitmap listed(std::max(lowest, window_.begin));
  for (const PostingsRef& list : term.lists) {
    MR_TRY(Step());
    MR_TRY(postings_.ForEachRun(list, window_, [&](SeriesWindow run) { listed.Add(run); }));
  }
  if (term.excludes) {
    Candidates().Subtract(listed);
  } else {
    if (candidates_) listed.Intersect(*candidates_);
    candidates_ = std::move(listed);
  }
  window_ = window_.Intersect(candidates_->Bounds());
  count_ = candidates_->Count();
  return absl::OkStatus();
}

SeriesBitmap& Selection::Candidates() {
  if (!candidates_) candidates_.emplace(window_.begin).Add(window_);
  return *candidates_;
}

absl::StatusOr<std::vector<uint32_t>> Selection::Collect(size_t enough,
                                                         MemoryReservation& reservation) {
  std::vector<uint32_t> found;
  if (count_ == 0) return found;
  const PageTable& pages = block_.directory().series;
  for (const PageEntry* page = FindPage(pages, window_.begin);
       page != pages.data() + pages.size() && page->begin < window_.end; ++page) {
    if (found.size() >= enough) break;
    if (!page->range.Overlaps(range_)) continue;
    const size_t first = found.size();
    const SeriesWindow part = window_.Intersect({page->begin, page->end});
    if (const size_t needed = std::min(count_, first + part.size()); needed > found.capacity()) {
      const size_t capacity = std::clamp(2 * found.capacity(), needed, count_);
      MR_TRY(reservation.Grow((capacity - found.capacity()) * sizeof(uint32_t)));
      found.reserve(capacity);
    }
    Candidates().ForEachIn(part, [&](uint32_t series) { found.push_back(series); });
    if (found.size() > first && !(deferred_.empty() && range_.Covers(page->range))) {
      MR_TRY(Filter(*page, first, found));
    }
  }
  return found;
}

// Keeps those from found[first] on that have data near the range and pass the deferred matchers.
absl::Status Selection::Filter(const PageEntry& entry, size_t first, std::vector<uint32_t>& found) {
  MR_TRY(context_.Check());
  HeldPage<SeriesPage> held;
  MR_TRY(HoldSeries(block_, entry.begin, held));
  const SeriesPage* const page = held.page.get();
  size_t kept = first;
  for (size_t i = first; i < found.size(); ++i) {
    const size_t at = found[i] - entry.begin;
    if (!page->series[at].range.Overlaps(range_)) continue;
    if (!deferred_.empty()) {
      MR_TRY(resolver_.Resolve(block_, page->labels_of(at)));
      if (!Matches(deferred_, resolver_.labels())) continue;
    }
    found[kept++] = found[i];
  }
  found.resize(kept);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<uint32_t>> SelectSeries(const BlockReader& block,
                                                   std::span<const Matcher> selector,
                                                   TimeRange range,
                                                   const storage::ReadContext& context,
                                                   MemoryReservation& reservation, size_t enough) {
  Selection selection(block, range, context);
  MR_TRY(selection.Narrow(selector));
  return selection.Collect(enough, reservation);
}

}  // namespace millrace::block
