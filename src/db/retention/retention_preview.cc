#include "db/retention/retention_preview.h"

namespace millrace::db {
namespace {

absl::Status CountExpiredIn(storage::MergeInput input, const RetentionCutoffs& cutoffs,
                            Timestamp size_cutoff, const storage::ReadContext& context,
                            RetentionEffect& effect) {
  std::vector<storage::MergeInput> inputs;
  inputs.push_back(std::move(input));
  MR_ASSIGN(const std::unique_ptr<storage::SeriesSet> list,
            storage::Merge(std::move(inputs), storage::ResetHints::kAsStored, context));
  const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
  for (size_t series = 0; series < list->size(); ++series) {
    MR_TRY(iter->Seek(series));
    const Timestamp oldest = std::max(cutoffs.CutoffFor(iter->labels()), size_cutoff);
    const uint64_t samples_before = effect.samples;
    for (bool more = oldest > kMinTime; more;) {
      MR_ASSIGN(const storage::SampleBatchView batch, iter->Next());
      const storage::SampleBatchView expired = batch.Within({kMinTime, oldest - 1});
      if (!expired.empty()) effect.range.Extend({expired.times.front(), expired.times.back()});
      effect.samples += expired.size();
      more = !batch.empty() && expired.size() == batch.size();
    }
    if (effect.samples > samples_before) ++effect.series;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<RetentionEffect>> CountExpired(const Version& version,
                                                          const RetentionPolicy& policy,
                                                          int64_t now_ms, uint64_t wal_bytes,
                                                          const storage::ReadContext& context) {
  const RetentionCutoffs cutoffs(policy, now_ms, version.newest_sample());
  const RetentionPlan plan = PlanRetention(version.manifest, policy, cutoffs, wal_bytes);
  const Timestamp shortest_cutoff = std::max(cutoffs.ShortestCutoff(), plan.size_cutoff);
  std::vector<RetentionEffect> effects;
  if (shortest_cutoff == kMinTime) return effects;
  const TimeRange at_risk = {kMinTime, shortest_cutoff - 1};

  const auto count = [&](absl::StatusOr<storage::MergeInput> input, const std::string& name,
                         Timestamp size_cutoff) {
    MR_TRY(input.status());
    RetentionEffect effect = {.block = name, .range = TimeRange::Empty()};
    MR_TRY(CountExpiredIn(*std::move(input), cutoffs, size_cutoff, context, effect));
    if (effect.samples > 0) effects.push_back(std::move(effect));
    return absl::OkStatus();
  };
  for (size_t i = 0; i < plan.blocks.size(); ++i) {
    const BlockEntry& block = version.manifest.blocks[i];
    if (plan.blocks[i].drop) {
      effects.push_back(
          {block.name, block.stats.range, true, block.stats.series, block.stats.samples});
    } else if (block.stats.range.Overlaps(at_risk)) {
      MR_TRY(count(version.SelectBlock(i, {}, at_risk, context), block.name, plan.size_cutoff));
    }
  }
  for (size_t i = 0; i < version.heads.size(); ++i) {
    MR_TRY(count(version.SelectHead(i, {}, at_risk, context), "head", kMinTime));
  }
  return effects;
}

}  // namespace millrace::db
