#include "db/read/read_view.h"

#include "storage/lookup.h"

namespace millrace::db {
namespace {

// `held` is the range of all that `part` holds.
absl::StatusOr<std::vector<std::string>> LookUpInPart(const storage::Queryable& part,
                                                      TimeRange held, DeletePredicates deletions,
                                                      const storage::LabelLookup& lookup,
                                                      const storage::ReadContext& context) {
  const TimeRange near = storage::WithMargin(lookup.range).Intersect(held);
  std::erase_if(deletions, [&](const auto& deletion) { return !deletion->range.Overlaps(near); });
  MR_ASSIGN(const bool hides_some, MayHoldDeleted(part, deletions, context));
  if (!hides_some) return part.LookUpLabels(lookup, context);

  MR_ASSIGN(std::unique_ptr<storage::SeriesSet> series,
            part.Select(lookup.selector, near, context));
  std::vector<storage::MergeInput> inputs;
  inputs.push_back({std::move(series), near, std::move(deletions)});
  MR_ASSIGN(const auto kept,
            storage::Merge(std::move(inputs), storage::ResetHints::kAsStored, context));
  return storage::LookUpInList(*kept, lookup, context);
}

}  // namespace

ReadView::ReadView(const Catalog& catalog, int64_t now_ms, ExpiredSamples expired)
    : now_ms_(now_ms), expired_(expired) {
  // Retry if the version changes meanwhile. Otherwise the heads could show a write, while the
  // version lacks a delete that came before it.
  do {
    version_ = catalog.current();
    heads_.resize(version_->heads.size());
    // Newest first: a head takes writes only once the one before it is complete.
    for (size_t i = heads_.size(); i-- > 0;)
      heads_[i] = std::make_shared<head::HeadSnapshot>(version_->heads[i].head);
  } while (catalog.current() != version_);
}

RetentionCutoffs ReadView::cutoffs() const {
  static const RetentionPolicy kKeepAll;
  Timestamp newest = version_->manifest.newest_sample;
  for (const auto& head : heads_) newest = std::max(newest, head->samples().newest_sample());
  return {expired_ == ExpiredSamples::kShown ? kKeepAll : version_->manifest.retention.policy,
          now_ms_, newest};
}

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> ReadView::Select(
    std::span<const Matcher> selector, TimeRange range, const storage::ReadContext& context) const {
  const RetentionCutoffs retention = cutoffs();
  const DeletePredicates expired = retention.PerRuleDeletions();
  range = range.Intersect({.min = retention.LongestCutoff()});
  std::vector<storage::MergeInput> inputs;
  const auto add = [&](absl::StatusOr<storage::MergeInput> input) {
    if (!input.ok() || input->series->size() == 0) return input.status();
    for (const auto& deletion : expired) {
      if (deletion->range.Overlaps(input->range)) input->deletions.push_back(deletion);
    }
    inputs.push_back(*std::move(input));
    return absl::OkStatus();
  };
  for (size_t i = 0; i < version_->files.size(); ++i) {
    if (version_->manifest.blocks[i].summary.range.Overlaps(range))
      MR_TRY(add(version_->SelectBlock(i, selector, range, context)));
  }
  for (size_t i = 0; i < heads_.size(); ++i) {
    if (heads_[i]->samples().range().Overlaps(range))
      MR_TRY(add(version_->SelectHead(i, selector, range, context, heads_[i])));
  }
  return storage::Merge(std::move(inputs), storage::ResetHints::kDerived, context);
}

absl::StatusOr<std::vector<MetricMetadata>> ReadView::ReadMetadata() const {
  std::vector<const storage::Queryable*> sources;
  for (const auto& file : version_->files) sources.push_back(&file->queryable());
  for (const HeadEntry& entry : version_->heads) sources.push_back(entry.head.get());
  return UniteMetadata(sources);
}

// Each block and head answers from its index, unless a tombstone or a retention rule hides part of
// it.
absl::StatusOr<std::vector<std::string>> ReadView::LookUpLabels(
    const storage::LabelLookup& lookup, const storage::ReadContext& context) const {
  const RetentionCutoffs retention = cutoffs();
  storage::LabelLookup kept = lookup;
  kept.range = lookup.range.Intersect({.min = retention.LongestCutoff()});
  const DeletePredicates expired = retention.PerRuleDeletions();
  std::vector<std::string> texts;
  MemoryReservation reservation(context.memory);
  const auto add = [&](const storage::Queryable& part, TimeRange held,
                       DeletePredicates deletions) -> absl::Status {
    if (!held.Overlaps(kept.range)) return absl::OkStatus();
    deletions.insert(deletions.end(), expired.begin(), expired.end());
    MR_ASSIGN(auto more, LookUpInPart(part, held, std::move(deletions), kept, context));
    return storage::UniteTexts(texts, std::move(more), kept.limit, reservation);
  };
  for (size_t i = 0; i < version_->files.size(); ++i) {
    MR_TRY(add(version_->files[i]->queryable(), version_->manifest.blocks[i].summary.range,
               version_->TombstonesOf(i)));
  }
  for (const HeadEntry& entry : version_->heads) {
    MR_TRY(add(*entry.head, entry.head->store().range(), version_->TombstonesOf(entry)));
  }
  return texts;
}

}  // namespace millrace::db
