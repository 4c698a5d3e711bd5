#include "db/testing/expectation.h"

#include <algorithm>
#include <sstream>

#include "base/text.h"

namespace millrace::db {
namespace {

const storage::ModelSeries& SeriesOrEmpty(const storage::StoreContents& contents,
                                          const Labels& labels) {
  static const storage::ModelSeries none;
  const auto found = contents.find(labels);
  return found == contents.end() ? none : found->second;
}

// The part of `contents` at the series and times that `other` has too.
storage::StoreContents SharedWith(storage::StoreContents contents,
                                  const storage::StoreContents& other) {
  for (auto& [labels, series] : contents) {
    const storage::ModelSeries& theirs = SeriesOrEmpty(other, labels);
    std::erase_if(series.samples,
                  [&](const auto& at) { return !theirs.samples.contains(at.first); });
    std::erase_if(series.exemplars, [&](const auto& at) { return !theirs.exemplars.contains(at); });
  }
  std::erase_if(contents, [](const auto& entry) { return entry.second == storage::ModelSeries(); });
  return contents;
}

bool HasEveryTimeOf(const storage::ModelSeries& series, const storage::ModelSeries& wanted) {
  return std::ranges::includes(series.exemplars, wanted.exemplars) &&
         std::ranges::all_of(wanted.samples,
                             [&](const auto& at) { return series.samples.contains(at.first); });
}

absl::Status Mismatch(const Labels& labels, const storage::ModelSeries& wanted,
                      const storage::ModelSeries& found) {
  std::ostringstream out;
  storage::PrintTo(wanted, &(out << FormatLabels(labels.view()) << " should be"));
  storage::PrintTo(found, &(out << "but is"));
  return absl::InternalError(out.str());
}

}  // namespace

void Expectation::Write(const storage::ModelStore& written) {
  for (storage::ModelStore* store : {&least, &most}) {
    store->Write(written.contents);
    store->metadata.insert(written.metadata.begin(), written.metadata.end());
  }
  const Timestamp last = written.SampleRange().max;
  newest = {std::max(newest.min, last), std::max(newest.max, last)};
}

void Expectation::Delete(const storage::DeletePredicate& deletion) {
  least.Delete(deletion);
  most.Delete(deletion);
  std::erase_if(least.metadata, [&](const MetricMetadata& entry) {
    return std::ranges::none_of(least.contents, [&](const auto& series) {
      return LabelValue(series.first.view(), kMetricNameLabel) == entry.family &&
             !series.second.samples.empty();
    });
  });
}

void Expectation::MayExpire(const std::function<Timestamp(const Labels&)>& oldest) {
  for (auto& [labels, series] : least.contents) {
    const Timestamp kept = oldest(labels);
    series.samples.erase(series.samples.begin(), series.samples.lower_bound(kept));
    std::erase_if(series.exemplars, [kept](const Exemplar& at) { return at.time < kept; });
  }
  least.metadata.clear();
}

absl::Status Expectation::Match(const storage::ModelStore& found) {
  for (const auto& [labels, wanted] : least.contents) {
    const storage::ModelSeries& series = SeriesOrEmpty(found.contents, labels);
    if (!HasEveryTimeOf(series, wanted)) return Mismatch(labels, wanted, series);
  }
  storage::StoreContents kept = SharedWith(most.contents, found.contents);
  const storage::StoreContents derived = storage::WithDerivedHints(kept);
  for (const auto& [labels, series] : found.contents) {
    const storage::ModelSeries& wanted = SeriesOrEmpty(derived, labels);
    if (wanted != series) return Mismatch(labels, wanted, series);
  }
  if (!std::ranges::includes(found.metadata, least.metadata) ||
      !std::ranges::includes(most.metadata, found.metadata)) {
    return absl::InternalError("the metadata differs");
  }
  least.contents = kept;
  most.contents = std::move(kept);
  least.metadata = most.metadata = found.metadata;
  return absl::OkStatus();
}

absl::StatusOr<storage::ModelStore> ReadEverything(const storage::Queryable& source) {
  storage::ModelStore found;
  MR_ASSIGN(found.contents, storage::ReadContents(source));
  MR_ASSIGN(const std::vector<MetricMetadata> metadata, source.ReadMetadata({}));
  found.metadata.insert(metadata.begin(), metadata.end());
  return found;
}

void History::Add(Fate fate, Change change) {
  if (fate != Fate::kUnacknowledged) change(live_);
  changes_.emplace_back(fate, std::move(change));
}

void History::NoteSync() {
  for (auto& [fate, change] : changes_) {
    if (fate == Fate::kUnsynced) fate = Fate::kDurable;
  }
}

absl::Status History::MatchLive(const storage::ModelStore& found) {
  MR_TRY(live_.Match(found));
  if (std::ranges::all_of(changes_, [](const auto& at) { return at.first == Fate::kDurable; })) {
    settled_ = live_;
    changes_.clear();
  }
  return absl::OkStatus();
}

// Some prefix of the writes in doubt survives. A delete is not in the WAL, so the last change in
// doubt may also survive on its own.
absl::Status History::MatchAfterRestart(const storage::ModelStore& found) {
  if (!std::exchange(lost_power_, false)) NoteSync();
  const size_t in_doubt =
      std::ranges::count_if(changes_, [](const auto& at) { return at.first != Fate::kDurable; });
  std::vector<Expectation> matches;
  absl::Status mismatch;
  for (size_t survivors = 0; survivors <= in_doubt; ++survivors) {
    for (const bool keeps_last : {false, true}) {
      if (keeps_last && survivors + 1 >= in_doubt) continue;
      Expectation candidate = settled_;
      for (size_t doubtful = 0; const auto& [fate, change] : changes_) {
        if (fate != Fate::kDurable) ++doubtful;
        const bool is_last = fate == Fate::kUnacknowledged && doubtful == in_doubt;
        if (fate == Fate::kDurable || doubtful <= survivors || (keeps_last && is_last))
          change(candidate);
      }
      mismatch = candidate.Match(found);
      if (mismatch.ok()) matches.push_back(std::move(candidate));
    }
  }
  if (matches.empty()) return Annotate(mismatch, Cat("with ", in_doubt, " changes in doubt"));
  for (const Expectation& match : matches) matches[0].newest.Extend(match.newest);
  settled_ = live_ = std::move(matches[0]);
  changes_.clear();
  return absl::OkStatus();
}

}  // namespace millrace::db
