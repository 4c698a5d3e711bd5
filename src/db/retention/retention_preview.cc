#include "db/retention/retention_preview.h"

#include <cmath>
#include <set>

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

class PendingTally {
 public:
  PendingTally(const Version& version, int64_t now_ms)
      : cutoffs_(version.manifest.retention.policy, now_ms, version.newest_sample()),
        stored_(version.manifest.retention.policy, now_ms, version.newest_sample(),
                version.manifest.retention.previous) {}

  const RetentionCutoffs& cutoffs() const { return cutoffs_; }

  void AddAll(const storage::Queryable& part, const block::BlockStats& stats) {
    range_.Extend(stats.range);
    samples_ += static_cast<double>(stats.samples);
    bytes_ += static_cast<double>(stats.bytes);
    if (names_.size() == kMaxNames) return;
    const auto names = part.LookUpLabels({.values_of = kMetricNameLabel, .limit = kMaxNames}, {});
    for (const std::string& name : names.value_or(std::vector<std::string>())) AddName(name);
  }

  // Assumes that each series has an equal share of the block or head, spread evenly over its range.
  absl::Status AddExpiredSeries(const storage::Queryable& part, const block::BlockStats& stats) {
    if (cutoffs_.ShortestCutoff() <= stats.range.min) return absl::OkStatus();
    MR_ASSIGN(const auto list, part.Select({}, {kMinTime, cutoffs_.ShortestCutoff() - 1}, {}));
    const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
    for (size_t series = 0; series < list->size(); ++series) {
      MR_TRY(iter->Seek(series));
      const LabelsView labels = iter->labels();
      const Timestamp oldest = cutoffs_.CutoffFor(labels);
      if (oldest == kMinTime) continue;
      const TimeRange pending = stats.range.Intersect({stored_.CutoffFor(labels), oldest - 1});
      if (pending.empty()) continue;
      const double share =
          LengthMs(pending) / LengthMs(stats.range) / std::max(1.0, 1.0 * stats.series);
      range_.Extend(pending);
      samples_ += share * static_cast<double>(stats.samples);
      bytes_ += share * static_cast<double>(stats.bytes);
      AddName(LabelValue(labels, kMetricNameLabel));
    }
    return absl::OkStatus();
  }

  PendingExpiry Finish() const {
    return {.range = range_,
            .samples = static_cast<uint64_t>(std::ceil(samples_)),
            .bytes = static_cast<uint64_t>(std::ceil(bytes_)),
            .metric_names = {names_.begin(), names_.end()}};
  }

 private:
  static constexpr size_t kMaxNames = 5;

  void AddName(std::string_view name) {
    if (names_.size() < kMaxNames) names_.emplace(name);
  }

  const RetentionCutoffs cutoffs_;
  const RetentionCutoffs stored_;
  TimeRange range_ = TimeRange::Empty();
  double samples_ = 0;
  double bytes_ = 0;
  std::set<std::string> names_;
};

}  // namespace

absl::StatusOr<PendingExpiry> EstimatePendingExpiry(const Version& version, int64_t now_ms,
                                                    uint64_t wal_bytes,
                                                    absl::FunctionRef<absl::Status()> pause) {
  const Manifest& manifest = version.manifest;
  PendingTally tally(version, now_ms);
  const RetentionPlan wanted =
      PlanRetention(manifest, manifest.retention.policy, tally.cutoffs(), wal_bytes);
  const RetentionPlan allowed =
      PlanStoredRetention(manifest, tally.cutoffs().reference(), wal_bytes);
  for (const HeadEntry& entry : version.heads) {
    const head::Head& head = *entry.head;
    MR_TRY(tally.AddExpiredSeries(head, {head.store().range(), head.index().size(),
                                         head.store().samples(), head.store().stream_bytes()}));
  }
  for (size_t i = 0; i < manifest.blocks.size(); ++i) {
    if (allowed.blocks[i].drop) continue;
    MR_TRY(pause());
    const storage::Queryable& block = version.files[i]->queryable();
    const block::BlockStats& stats = manifest.blocks[i].stats;
    if (wanted.blocks[i].drop || !tally.AddExpiredSeries(block, stats).ok())
      tally.AddAll(block, stats);
  }
  return tally.Finish();
}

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
