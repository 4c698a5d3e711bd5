#include "index/search.h"

namespace millrace::index {
namespace {

constexpr size_t kLookupStepsBetweenChecks = 4096;

// Whether `narrow` and `counts` keep any series of the label. They nearly always keep the first, so
// that is tried before the postings are read.
absl::StatusOr<bool> HasKeptSeries(const LabelPool& pool, LabelId label,
                                   absl::FunctionRef<void(Buffer<SeriesId>&)> narrow,
                                   SeriesTest counts, Buffer<SeriesId>& scratch) {
  if (pool.series_count(label) == 0) return false;
  for (const bool only_first : {true, false}) {
    scratch.clear();
    only_first ? scratch.push_back(pool.first_series(label)) : pool.AppendPostings(label, scratch);
    narrow(scratch);
    for (const SeriesId series : scratch) {
      MR_ASSIGN(const bool is_kept, counts(series));
      if (is_kept) return true;
    }
  }
  return false;
}

}  // namespace

absl::StatusOr<std::vector<std::string_view>> FindLabelTexts(
    const SeriesIndex& index, std::string_view values_of, std::span<const Matcher> selector,
    absl::FunctionRef<void(Buffer<SeriesId>&)> narrow, SeriesTest counts, KeepGoing keep_going) {
  const LabelPool& pool = index.labels();
  std::vector<std::string_view> texts;
  const NameId wanted = values_of.empty() ? kNoSymbol : pool.FindName(values_of);
  if (!values_of.empty() && wanted == kNoSymbol) return texts;
  Buffer<SeriesId> series;
  if (!selector.empty()) {
    MR_ASSIGN(series, FindSeries(index, selector, narrow, keep_going));
  }

  // Sized after the search, so that it covers the names of all series found.
  std::vector<bool> has_name(pool.name_count());
  const auto wants = [&](NameId name) {
    return wanted == kNoSymbol ? !has_name[name] : name == wanted;
  };
  const auto add = [&](LabelId label) {
    has_name[pool.name_of(label)] = true;
    texts.push_back(wanted == kNoSymbol ? pool.view(label).name : pool.value_of(label));
  };

  if (selector.empty()) {
    size_t steps = 0;
    for (NameId name = 0; name < has_name.size(); ++name) {
      for (LabelId label = pool.newest_label(name); label != kNoSymbol && wants(name);
           label = pool.older_label(label)) {
        if (steps++ % kLookupStepsBetweenChecks == 0) MR_TRY(keep_going());
        MR_ASSIGN(const bool is_kept,
                  HasKeptSeries(pool, label, narrow, counts, /*scratch=*/series));
        if (is_kept) add(label);
      }
    }
    return texts;
  }
  std::vector<bool> seen(pool.size());
  std::vector<LabelId> fresh;
  for (size_t i = 0; i < series.size(); ++i) {
    if (i % kLookupStepsBetweenChecks == 0) MR_TRY(keep_going());
    fresh.clear();
    index.ForEachLabel(series[i], [&](LabelId label) {
      if (seen[label]) return;
      if (wants(pool.name_of(label))) {
        fresh.push_back(label);
      } else {
        seen[label] = true;
      }
    });
    if (fresh.empty()) continue;
    MR_ASSIGN(const bool is_kept, counts(series[i]));
    if (!is_kept) continue;
    for (const LabelId label : fresh) {
      seen[label] = true;
      add(label);
    }
  }
  return texts;
}

}  // namespace millrace::index
