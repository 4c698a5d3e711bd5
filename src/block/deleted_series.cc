#include "block/deleted_series.h"

#include <absl/hash/hash.h>

#include "block/selection.h"
#include "storage/lookup.h"

namespace millrace::block {

void DeletedSeries::AddTerm(const storage::LookupDeletion& deletion, TimeRange within,
                            std::vector<Term>& terms) {
  const uint64_t before = terms.empty() ? 0 : terms.back().key;
  terms.push_back({deletion.predicate, within,
                   absl::HashOf(before, deletion.series_key, within.min, within.max)});
}

absl::Status DeletedSeries::Load() {
  if (in_doubt_ != nullptr) return absl::OkStatus();
  TimeRange held = TimeRange::Empty();
  for (const PageEntry& page : block_.directory().series) held.Extend(page.range);
  const TimeRange near = storage::WithMargin(range_).Intersect(held);

  std::vector<Term> gone_terms;
  std::vector<Term> doubt_terms;
  for (const storage::LookupDeletion& deletion : deletions_) {
    if (deletion.predicate->range.Covers(near)) {
      AddTerm(deletion, {}, gone_terms);
    } else if (deletion.predicate->range.Overlaps(near)) {
      AddTerm(deletion, deletion.settled, gone_terms);
      AddTerm(deletion, {}, doubt_terms);
      partly_deleted_.Extend(deletion.predicate->range);
    }
  }
  if (!gone_terms.empty()) gone_key_ = gone_terms.back().key;
  MR_ASSIGN(gone_, Unite(gone_terms));
  MR_ASSIGN(in_doubt_, Unite(doubt_terms));
  return absl::OkStatus();
}

// A new delete is the last term, so it is added to the bitmap of those before it.
absl::StatusOr<std::shared_ptr<const SeriesBitmap>> DeletedSeries::Unite(
    std::span<const Term> terms) {
  std::shared_ptr<const SeriesBitmap> cached;
  size_t done = terms.size();
  for (; done > 0; --done) {
    cached = block_.FindDerived<SeriesBitmap>(terms[done - 1].key);
    if (cached != nullptr) break;
  }
  if (cached != nullptr && done == terms.size()) return cached;

  const auto united = std::make_shared<SeriesBitmap>(cached != nullptr ? *cached : SeriesBitmap(0));
  for (const Term& term : terms.subspan(done)) {
    MR_TRY(context_.Check());
    MR_ASSIGN(const SeriesBitmap more, Resolve(term));
    united->Unite(more);
  }
  MR_TRY(reservation_.Grow(united->memory_bytes()));
  if (!terms.empty())
    block_.CacheDerived<SeriesBitmap>(terms.back().key, united, united->memory_bytes());
  return united;
}

absl::StatusOr<SeriesBitmap> DeletedSeries::Resolve(const Term& term) {
  const auto select = [&](std::span<const Selector> selectors) -> absl::StatusOr<SeriesBitmap> {
    SeriesBitmap all(0);
    for (const Selector& selector : selectors) {
      MemoryReservation found_reservation(context_.memory);
      MR_ASSIGN(const std::vector<uint32_t> found,
                SelectSeries(block_, selector, term.within, context_, found_reservation));
      HeldPage<SeriesPage> held;
      for (const uint32_t series : found) {
        if (term.within != TimeRange()) {
          MR_TRY(HoldSeries(block_, series, held));
          if (!term.within.Covers(held.page->series[series - held.entry.begin].range)) continue;
        }
        all.Add({series, uint64_t{series} + 1});
      }
    }
    return all;
  };
  MR_ASSIGN(SeriesBitmap deleted, select(term.deletion->any_of));
  MR_ASSIGN(const SeriesBitmap spared, select(term.deletion->none_of));
  deleted.Subtract(spared);
  return deleted;
}

absl::StatusOr<bool> DeletedSeries::Survives(uint32_t series, const SeriesPage::Series& entry) {
  // Both ends of a series' time range are timestamps of samples, unless it has exemplars.
  const auto is_left = [this](Timestamp time) {
    return range_.Contains(time) && !partly_deleted_.Contains(time);
  };
  if (entry.exemplars_begin == entry.end && (is_left(entry.range.min) || is_left(entry.range.max)))
    return true;
  if (!index_) {
    index_ = storage::IndexOfDeletions(deletions_);
    iter_ = NewBlockIterator(block_, {&current_, 1}, storage::WithMargin(range_), context_);
  }
  current_ = series;
  MR_TRY(iter_->Seek(0));
  return storage::SurvivesDeletions(*index_, range_, entry.range, *iter_);
}

}  // namespace millrace::block
