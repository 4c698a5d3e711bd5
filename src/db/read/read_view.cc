#include "db/read/read_view.h"

#include "db/read/block_selection.h"
#include "storage/deletions.h"
#include "storage/lookup.h"

namespace millrace::db {
namespace {

// The deletes that a label lookup must apply: the retention rules, and then the tombstones.
class LookupDeletions {
 public:
  // `tombstones` must outlive it.
  LookupDeletions(DeletePredicates expired, std::span<const Tombstone> tombstones, TimeRange range)
      : expired_(std::move(expired)), tombstones_(tombstones), near_(storage::WithMargin(range)) {
    for (const auto& rule : expired_) {
      const TimeRange settled = {.max =
                                     SaturatingAdd(rule->range.max / kHourMs * kHourMs, -kHourMs)};
      all_.push_back(storage::LookupDeletion::Of(*rule, settled.Intersect(rule->range)));
    }
    for (const Tombstone& tombstone : tombstones)
      all_.push_back(storage::LookupDeletion::Of(*tombstone.deletion, tombstone.deletion->range));
  }

  // Those of a BlockEntry or a HeadEntry, whose data lies in `held`. Valid until the next call.
  template <typename Part>
  std::span<const storage::LookupDeletion> In(const Part& part, TimeRange held) {
    chosen_.clear();
    for (size_t i = 0; i < all_.size(); ++i) {
      const bool applies = i < expired_.size() || part.Needs(tombstones_[i - expired_.size()]);
      if (applies && all_[i].predicate->range.Overlaps(near_.Intersect(held)))
        chosen_.push_back(all_[i]);
    }
    return chosen_;
  }

 private:
  const DeletePredicates expired_;
  const std::span<const Tombstone> tombstones_;
  const TimeRange near_;
  std::vector<storage::LookupDeletion> all_;
  std::vector<storage::LookupDeletion> chosen_;
};

// Each query looks for a few labels that are nearly always absent, so this is a common result.
class NoSeries final : public storage::SeriesSet {
 public:
  size_t size() const override { return 0; }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return std::make_unique<Iterator>();
  }
  bool MayHaveLabel(std::string_view /*name*/) const override { return false; }

 private:
  struct Iterator final : storage::SeriesIterator {
    absl::Status Seek(size_t /*index*/) override { return absl::InternalError("no such series"); }
    LabelsView labels() const override { return {}; }
    absl::StatusOr<storage::SampleBatchView> Next() override { return storage::SampleBatchView(); }
    absl::Status ReadExemplars(std::vector<Exemplar>& /*out*/) override { return Seek(0); }
  };
};

}  // namespace

ReadView::ReadView(const Catalog& catalog, int64_t now_ms, ExpiredSamples expired)
    : block_metadata_(catalog.block_metadata()),
      now_ms_(now_ms),
      expired_(expired),
      changes_(catalog.changes()),
      sequence_(changes_->sequence()) {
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

ReadMark ReadView::mark() const {
  ReadMark taken = {
      .log = changes_, .sequence = sequence_, .retention_reference = cutoffs().reference()};
  taken.size_cutoff = version_->manifest.size_cutoff;
  if (expired_ == ExpiredSamples::kHidden) taken.retention = version_->manifest.retention.policy;
  for (size_t i = 0; i < version_->files.size(); ++i) {
    if (version_->files[i]->damaged)
      taken.damaged.push_back(version_->manifest.blocks[i].stats.range);
  }
  return taken;
}

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> ReadView::Select(
    std::span<const Matcher> selector, TimeRange range, const storage::ReadContext& context) const {
  return SelectFirst(selector, range, {}, context);
}

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> ReadView::SelectFirst(
    std::span<const Matcher> selector, TimeRange range, const storage::SeriesLimit& limit,
    const storage::ReadContext& context) const {
  return MergeParts(selector, range, limit, storage::ResetHints::kDerived, context);
}

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> ReadView::MergeParts(
    std::span<const Matcher> selector, TimeRange range, const storage::SeriesLimit& limit,
    storage::ResetHints hints, const storage::ReadContext& context) const {
  const RetentionCutoffs retention = cutoffs();
  const DeletePredicates expired = retention.DeletionsIn(range);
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
  MR_ASSIGN(std::vector<storage::MergeInput> of_blocks,
            SelectBlocks(*version_, BlocksIn(*version_, range), selector, range, context, limit));
  inputs.reserve(of_blocks.size() + heads_.size());
  for (storage::MergeInput& input : of_blocks) MR_TRY(add(std::move(input)));
  for (size_t i = 0; i < heads_.size(); ++i) {
    if (heads_[i]->samples().range().Overlaps(range))
      MR_TRY(add(version_->SelectHead(i, selector, range, context, heads_[i], limit)));
  }
  if (inputs.empty()) return std::make_unique<NoSeries>();
  return storage::Merge(std::move(inputs), hints, context);
}

absl::StatusOr<std::vector<MetricMetadata>> ReadView::ReadMetadata(
    const storage::ReadContext& context) const {
  MR_ASSIGN(std::vector<MetricMetadata> all, block_metadata_.Read(version_, context));
  for (const HeadEntry& entry : version_->heads) {
    MR_ASSIGN(std::vector<MetricMetadata> more, version_->MetadataOf(entry, context));
    MR_TRY(UniteMetadata(all, std::move(more), context.memory));
  }
  return all;
}

ReadView ReadView::After(storage::DeletePredicate deletion) const {
  const auto next = std::make_shared<Version>(*version_);
  next->manifest.AddTombstone(std::move(deletion), next->heads.back().generation);
  ReadView view = *this;
  view.version_ = next;
  return view;
}

absl::StatusOr<std::vector<std::string>> ReadView::LookUpLabels(
    const storage::LabelLookup& lookup, const storage::ReadContext& context) const {
  const RetentionCutoffs retention = cutoffs();
  storage::LabelLookup kept = lookup;
  kept.range = lookup.range.Intersect({.min = retention.LongestCutoff()});
  LookupDeletions deletions(retention.DeletionsIn(storage::WithMargin(kept.range)),
                            version_->manifest.tombstones, kept.range);
  std::vector<std::string> texts;
  MemoryReservation reservation(context.memory);
  MR_TRY(FetchIndexes(*version_, kept.range, context));
  // The newest first, since retention has taken the least from them.
  for (size_t i = version_->files.size(); i-- > 0;) {
    const BlockEntry& entry = version_->manifest.blocks[i];
    const TimeRange held = entry.stats.range;
    if (!held.Overlaps(kept.range)) continue;
    MR_ASSIGN(auto more, version_->files[i]->queryable().LookUpMoreLabels(
                             kept, texts, deletions.In(entry, held), context));
    MR_TRY(storage::UniteTexts(texts, std::move(more), kept.limit, reservation));
  }
  for (const HeadEntry& entry : version_->heads) {
    const TimeRange held = entry.head->store().range();
    if (!held.Overlaps(kept.range)) continue;
    MR_ASSIGN(auto more,
              entry.head->LookUpUndeletedLabels(kept, deletions.In(entry, held), context));
    MR_TRY(storage::UniteTexts(texts, std::move(more), kept.limit, reservation));
  }
  return texts;
}

}  // namespace millrace::db
