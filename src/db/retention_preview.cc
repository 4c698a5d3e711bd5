#include "db/retention_preview.h"

namespace millrace {
namespace {

absl::Status CountExpiredIn(MergeInput input, const AgeLimits& ages, Timestamp size_floor,
                            const ReadContext& context, RetentionEffect& effect) {
  std::vector<MergeInput> inputs;
  inputs.push_back(std::move(input));
  MR_ASSIGN(const std::unique_ptr<SeriesList> list,
            Merge(std::move(inputs), ResetHints::kAsStored, context));
  const std::unique_ptr<SeriesCursor> cursor = list->NewCursor();
  for (size_t series = 0; series < list->size(); ++series) {
    MR_TRY(cursor->Seek(series));
    const Timestamp oldest = std::max(ages.OldestFor(cursor->labels()), size_floor);
    const uint64_t samples_before = effect.samples;
    for (bool more = oldest > kMinTime; more;) {
      MR_ASSIGN(const SampleBatchView batch, cursor->Next());
      const SampleBatchView expired = batch.Within({kMinTime, oldest - 1});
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
                                                          int64_t now_ms, uint64_t log_bytes,
                                                          const ReadContext& context) {
  const AgeLimits ages(policy, now_ms, version.newest_sample());
  const RetentionPlan plan = PlanRetention(version.manifest, policy, ages, log_bytes);
  const Timestamp oldest_for_all = std::max(ages.OldestForAll(), plan.size_floor);
  std::vector<RetentionEffect> effects;
  if (oldest_for_all == kMinTime) return effects;
  const TimeRange at_risk = {kMinTime, oldest_for_all - 1};

  const auto count = [&](absl::StatusOr<MergeInput> input, const std::string& name,
                         Timestamp size_floor) {
    MR_TRY(input.status());
    RetentionEffect effect = {.block = name, .range = TimeRange::Empty()};
    MR_TRY(CountExpiredIn(*std::move(input), ages, size_floor, context, effect));
    if (effect.samples > 0) effects.push_back(std::move(effect));
    return absl::OkStatus();
  };
  for (size_t i = 0; i < plan.blocks.size(); ++i) {
    const BlockEntry& block = version.manifest.blocks[i];
    if (plan.blocks[i].drop) {
      effects.push_back(
          {block.name, block.summary.range, true, block.summary.series, block.summary.samples});
    } else if (block.summary.range.Overlaps(at_risk)) {
      MR_TRY(count(version.SelectBlock(i, {}, at_risk, context), block.name, plan.size_floor));
    }
  }
  for (size_t i = 0; i < version.heads.size(); ++i) {
    MR_TRY(count(version.SelectHead(i, {}, at_risk, context), "head", kMinTime));
  }
  return effects;
}

}  // namespace millrace
