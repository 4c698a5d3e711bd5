#include "db/read/read_view.h"

#include "db/read/label_search.h"

namespace millrace::db {

ReadView::ReadView(const Catalog& catalog, int64_t now_ms, ExpiredSamples expired)
    : now_ms_(now_ms), expired_(expired) {
  // A new version in between could hide a delete that came before a write that the heads show.
  do {
    version_ = catalog.current();
    heads_.resize(version_->heads.size());
    // Newest first: a head takes writes only once the one before it is complete.
    for (size_t i = heads_.size(); i-- > 0;)
      heads_[i] = std::make_shared<head::HeadSnapshot>(version_->heads[i].head);
  } while (catalog.current() != version_);
}

AgeLimits ReadView::ages() const {
  static const RetentionPolicy kKeepAll;
  Timestamp newest = version_->manifest.newest_sample;
  for (const auto& head : heads_) newest = std::max(newest, head->samples().newest_sample());
  return {expired_ == ExpiredSamples::kShown ? kKeepAll : version_->manifest.retention.policy,
          now_ms_, newest};
}

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> ReadView::Select(
    std::span<const Matcher> selector, TimeRange range, const storage::ReadContext& context) const {
  const AgeLimits limits = ages();
  const DeletePredicates expired = limits.PerRuleDeletions();
  range = range.Intersect({.min = limits.LongestCutoff()});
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
      MR_TRY(add(version_->SelectHead(i, *heads_[i], selector, range, context)));
  }
  return storage::Merge(std::move(inputs), storage::ResetHints::kDerived, context);
}

absl::StatusOr<std::vector<MetricMetadata>> ReadView::ReadMetadata() const {
  std::vector<const storage::Queryable*> sources;
  for (const auto& file : version_->files) sources.push_back(&file->source());
  for (const HeadEntry& entry : version_->heads) sources.push_back(entry.head.get());
  return UniteMetadata(sources);
}

absl::StatusOr<std::vector<std::string>> ReadView::LookUpLabels(
    const storage::LabelLookup& lookup, const storage::ReadContext& context) const {
  return LookUpInVersion(*version_, ages(), lookup, context);
}

}  // namespace millrace::db
