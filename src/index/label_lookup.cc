#include "index/search.h"

namespace millrace::index {
namespace {

constexpr size_t kLookupStepsBetweenChecks = 4096;

// Whether `narrow` keeps any series of the label. It nearly always keeps the first, so that is
// tried before the postings are read.
bool HasKeptSeries(const LabelPool& pool, LabelId label,
                   absl::FunctionRef<void(Buffer<SeriesId>&)> narrow, Buffer<SeriesId>& scratch) {
  if (pool.series_count(label) == 0) return false;
  scratch.assign(1, pool.first_series(label));
  narrow(scratch);
  if (!scratch.empty()) return true;
  pool.AppendPostings(label, scratch);
  narrow(scratch);
  return !scratch.empty();
}

}  // namespace

absl::StatusOr<std::vector<std::string_view>> FindLabelTexts(
    const SeriesIndex& index, std::string_view values_of, std::span<const Matcher> selector,
    absl::FunctionRef<void(Buffer<SeriesId>&)> narrow, KeepGoing keep_going) {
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
        if (HasKeptSeries(pool, label, narrow, /*scratch=*/series)) add(label);
      }
    }
    return texts;
  }
  std::vector<bool> seen(pool.size());
  for (size_t i = 0; i < series.size(); ++i) {
    if (i % kLookupStepsBetweenChecks == 0) MR_TRY(keep_going());
    index.ForEachLabel(series[i], [&](LabelId label) {
      if (seen[label]) return;
      seen[label] = true;
      if (wants(pool.name_of(label))) add(label);
    });
  }
  return texts;
}

}  // namespace millrace::index
