#include "index/label_lookup.h"

namespace millrace::index {
namespace {

constexpr size_t kLookupStepsBetweenChecks = 4096;

// Keeps the value of each label with `name`, or with kNoSymbol one name for all its labels.
class TextCollector {
 public:
  TextCollector(const LabelPool& pool, NameId name)
      : pool_(pool), name_(name), has_name_(pool.name_count()) {}

  bool Wants(NameId name) const { return name_ == kNoSymbol ? !has_name_[name] : name == name_; }
  void Add(LabelId label) {
    has_name_[pool_.name_of(label)] = true;
    texts_.push_back(name_ == kNoSymbol ? pool_.view(label).name : pool_.value_of(label));
  }
  NameId name_count() const { return has_name_.size(); }
  std::vector<std::string_view> Take() { return std::move(texts_); }

 private:
  const LabelPool& pool_;
  const NameId name_;
  std::vector<bool> has_name_;
  std::vector<std::string_view> texts_;
};

// The first series of a label nearly always settles it.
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

absl::StatusOr<std::vector<std::string_view>> TextsOfAllSeries(
    const LabelPool& pool, NameId wanted, absl::FunctionRef<void(Buffer<SeriesId>&)> narrow,
    KeepGoing keep_going) {
  TextCollector texts(pool, wanted);
  Buffer<SeriesId> scratch;
  size_t steps = 0;
  for (NameId name = 0; name < texts.name_count(); ++name) {
    for (LabelId label = pool.newest_label(name); label != kNoSymbol && texts.Wants(name);
         label = pool.older_label(label)) {
      if (steps++ % kLookupStepsBetweenChecks == 0) MR_TRY(keep_going());
      if (HasKeptSeries(pool, label, narrow, scratch)) texts.Add(label);
    }
  }
  return texts.Take();
}

absl::StatusOr<std::vector<std::string_view>> TextsOfSeries(const SeriesIndex& index, NameId wanted,
                                                            std::span<const SeriesId> series,
                                                            KeepGoing keep_going) {
  const LabelPool& pool = index.labels();
  TextCollector texts(pool, wanted);
  std::vector<bool> seen(pool.size());
  for (size_t i = 0; i < series.size(); ++i) {
    if (i % kLookupStepsBetweenChecks == 0) MR_TRY(keep_going());
    index.ForEachLabel(series[i], [&](LabelId label) {
      if (seen[label]) return;
      seen[label] = true;
      if (texts.Wants(pool.name_of(label))) texts.Add(label);
    });
  }
  return texts.Take();
}

}  // namespace

absl::StatusOr<std::vector<std::string_view>> FindLabelTexts(
    const SeriesIndex& index, std::string_view values_of, std::span<const Matcher> selector,
    absl::FunctionRef<void(Buffer<SeriesId>&)> narrow, KeepGoing keep_going) {
  const NameId wanted = values_of.empty() ? kNoSymbol : index.labels().FindName(values_of);
  if (!values_of.empty() && wanted == kNoSymbol) return std::vector<std::string_view>();
  if (selector.empty()) return TextsOfAllSeries(index.labels(), wanted, narrow, keep_going);
  MR_ASSIGN(const Buffer<SeriesId> series, FindSeries(index, selector, narrow, keep_going));
  return TextsOfSeries(index, wanted, series, keep_going);
}

}  // namespace millrace::index
