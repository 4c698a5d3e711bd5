#include "db/retention/pending_expiry.h"

#include <cmath>
#include <set>

#include "db/compaction/span_split.h"
#include "db/inspect/sample_scan.h"
#include "db/retention/retention.h"
#include "index/label_pool.h"

namespace millrace::db {
namespace {

// A block that the size limit takes last is split if it is too wide, and its newer parts stay.
// Returns the time before which the limit then takes everything.
Timestamp SizeCutoffAfterSplit(const DbOptions& options, const Version& version,
                               const RetentionPlan& plan, int64_t now_ms, StoreRoom room) {
  if (plan.size_cutoff == kMinTime) return kMinTime;
  Manifest later = version.manifest;
  later.retention.previous.clear();
  uint64_t kept_bytes =
      BytesBesideBlocks(later, later.retention.policy.max_bytes, room.wal_bytes, plan.size_cutoff);
  for (size_t i = 0; i < plan.blocks.size(); ++i) {
    if (!plan.blocks[i].drop) kept_bytes += later.blocks[i].stats.bytes;
  }
  const SpanLayout layout = LayOutSpans(options, later, now_ms);
  const SplitChooser chooser(options, version, layout, room.spare_bytes);
  const std::optional<size_t> block = chooser.AtSizeCutoff(plan.size_cutoff);
  if (!block) return plan.size_cutoff;
  const block::BlockStats& stats = later.blocks[*block].stats;
  if (!plan.blocks[*block].drop) kept_bytes -= stats.bytes;
  const double free_bytes =
      static_cast<double>(later.retention.policy.max_bytes) - static_cast<double>(kept_bytes);
  const double kept_share = std::clamp(free_bytes / static_cast<double>(stats.bytes), 0.0, 1.0);
  const Timestamp last_to_go =
      stats.range.max - static_cast<int64_t>(kept_share * (LengthMs(stats.range) - 1));
  return std::min(layout.SpanOf(last_to_go).max, stats.range.max) + 1;
}

// The times of a series that only a grace period keeps.
struct PendingTimes {
  RetentionCutoffs wanted;
  RetentionCutoffs stored;
  Timestamp size_cutoff;

  TimeRange Of(LabelsView labels) const {
    const Timestamp oldest = std::max(wanted.CutoffFor(labels), size_cutoff);
    return oldest == kMinTime ? TimeRange::Empty()
                              : TimeRange{stored.CutoffFor(labels), oldest - 1};
  }
  Timestamp all_before() const { return std::max(wanted.ShortestCutoff(), size_cutoff); }
};

// Series differ by orders of magnitude in their bytes and samples. The index has each one's bytes.
// Samples are counted in evenly spaced series, which stand for the others.
class PendingTally final : public storage::IndexVisitor {
 public:
  explicit PendingTally(const PendingTimes& times) : times_(times) {}

  void AddAll(const storage::Queryable& part, const block::BlockStats& stats) {
    range_.Extend(stats.range);
    samples_ += static_cast<double>(stats.samples);
    bytes_ += static_cast<double>(stats.bytes);
    if (names_.size() == kMaxNames) return;
    const auto names = part.LookUpLabels({.values_of = kMetricNameLabel, .limit = kMaxNames}, {});
    for (const std::string& name : names.value_or(std::vector<std::string>())) AddName(name);
  }

  absl::Status AddPartOf(const block::QueryableBlock& block) {
    labels_.emplace();
    MR_TRY(block.ScanIndex({.range = {.max = times_.all_before() - 1}}, *this));
    return AddSamples(block);
  }
  absl::Status AddPartOf(const head::Head& head) {
    labels_.emplace();
    MR_TRY(ScanUnflushed(head, head.store().samples(), {.range = {.max = times_.all_before() - 1}},
                         *this));
    return AddSamples(head);
  }

  absl::StatusOr<uint32_t> NumberLabel(const LabelView& label) override {
    return labels_->Intern(label);
  }

  absl::Status Visit(std::span<const storage::IndexedSeries> series) override {
    for (const storage::IndexedSeries& one : series) {
      views_.clear();
      for (const uint32_t label : one.labels) views_.push_back(labels_->view(label));
      const TimeRange pending = one.range.Intersect(times_.Of(views_));
      if (pending.empty()) continue;
      range_.Extend(pending);
      bytes_ += one.bytes * LengthMs(pending) / LengthMs(one.range);
      AddName(LabelValue(views_, kMetricNameLabel));
      ++series_to_count_;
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
  static constexpr size_t kCountedSeries = 256;  // Of a block or a head.

  void AddName(std::string_view name) {
    if (names_.size() < kMaxNames) names_.emplace(name);
  }

  // Of the series that were visited since the last call.
  absl::Status AddSamples(const storage::Queryable& part) {
    const size_t series = std::exchange(series_to_count_, 0);
    if (series == 0) return absl::OkStatus();
    const size_t stride = (series + kCountedSeries - 1) / kCountedSeries;
    MR_ASSIGN(const auto list,
              part.Select({}, {.max = times_.all_before() - 1}, {.cache_samples = false}));
    const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
    for (size_t i = 0, seen = 0; i < list->size(); ++i) {
      MR_TRY(iter->Seek(i));
      const TimeRange pending = times_.Of(iter->labels());
      if (!pending.Overlaps(range_) || seen++ % stride != 0) continue;
      for (bool more = true; more;) {
        MR_ASSIGN(const storage::SampleBatchView batch, iter->Next());
        samples_ += static_cast<double>(batch.Within(pending).size() * stride);
        more = !batch.empty() && batch.times.back() < pending.max;
      }
    }
    return absl::OkStatus();
  }

  const PendingTimes& times_;
  std::optional<index::LabelPool> labels_;  // Of one block or head.
  std::vector<LabelView> views_;
  size_t series_to_count_ = 0;
  TimeRange range_ = TimeRange::Empty();
  double samples_ = 0;
  double bytes_ = 0;
  std::set<std::string> names_;
};

}  // namespace

absl::StatusOr<PendingExpiry> EstimatePendingExpiry(const DbOptions& options,
                                                    const Version& version, int64_t now_ms,
                                                    StoreRoom room,
                                                    absl::FunctionRef<absl::Status()> pause) {
  const Manifest& manifest = version.manifest;
  const RetentionState& state = manifest.retention;
  const RetentionCutoffs cutoffs(state.policy, now_ms, version.newest_sample());
  const RetentionPlan wanted = PlanRetention(manifest, state.policy, cutoffs, room.wal_bytes);
  const RetentionPlan allowed = PlanStoredRetention(manifest, cutoffs.reference(), room.wal_bytes);
  const PendingTimes times = {
      cutoffs, RetentionCutoffs(state.policy, now_ms, version.newest_sample(), state.previous),
      SizeCutoffAfterSplit(options, version, wanted, now_ms, room)};
  PendingTally tally(times);
  for (const HeadEntry& entry : version.heads) {
    if (entry.head->store().range().min < times.all_before()) MR_TRY(tally.AddPartOf(*entry.head));
  }
  for (size_t i = 0; i < manifest.blocks.size(); ++i) {
    const block::BlockStats& stats = manifest.blocks[i].stats;
    if (allowed.blocks[i].drop || stats.range.min >= times.all_before()) continue;
    MR_TRY(pause());
    const block::QueryableBlock& block = version.files[i]->queryable();
    const bool goes_whole = stats.range.max < std::max(cutoffs.LongestCutoff(), times.size_cutoff);
    if (goes_whole || !tally.AddPartOf(block).ok()) tally.AddAll(block, stats);
  }
  return tally.Finish();
}

}  // namespace millrace::db
