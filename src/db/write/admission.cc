#include "db/write/admission.h"

#include "base/text.h"

namespace millrace::db {
namespace {

bool AllWithin(const storage::SampleRows& rows, TimeRange range) {
  if (range.empty()) return false;
  const uint64_t width = WrappingSub(range.max, range.min);
  bool outside = false;
  for (const Timestamp time : rows.times)
    outside |= static_cast<uint64_t>(WrappingSub(time, range.min)) > width;
  for (const storage::SampleRows::ExemplarRow& exemplar : rows.exemplars)
    outside |= !range.Contains(exemplar.time);
  return !outside;
}

// The series without an id that have something to store, each once, in the order of the batch.
std::vector<uint32_t> UnknownSeriesInUse(const storage::SampleRows& rows,
                                         std::span<const SeriesId> ids) {
  std::vector<bool> used(ids.size());
  for (const uint32_t series : rows.series) used[series] = true;
  for (const storage::SampleRows::ExemplarRow& exemplar : rows.exemplars)
    used[exemplar.series] = true;
  std::vector<uint32_t> unknown;
  for (uint32_t series = 0; series < ids.size(); ++series) {
    if (ids[series] == kNoSeries && used[series]) unknown.push_back(series);
  }
  return unknown;
}

// Collects validated series, and adds them to a head in small groups. A burst of new series then
// neither takes much memory nor holds the head's lock for long.
class NewSeriesGroup {
 public:
  NewSeriesGroup(head::Head::RulesEpoch epoch, bool is_backfill)
      : epoch_(epoch), is_backfill_(is_backfill) {}

  bool is_full() const { return series_.size() == kMaxSeries; }

  void Add(const Fingerprint& key, LabelsView labels, SeriesId* id) {
    labels_.append(labels);
    series_.push_back({key, {}, id});
    label_ends_.push_back(labels_.size());
  }

  bool MoveInto(head::Head& head) {
    for (size_t i = 0, start = 0; i < series_.size(); start = label_ends_[i++]) {
      series_[i].labels = {labels_.data() + start, labels_.data() + label_ends_[i]};
    }
    const bool added = series_.empty() || head.AddSeries(series_, epoch_, is_backfill_);
    series_.clear();
    labels_.clear();
    label_ends_.clear();
    return added;
  }

 private:
  static constexpr size_t kMaxSeries = 256;

  const head::Head::RulesEpoch epoch_;
  const bool is_backfill_;
  Buffer<head::Head::NewSeries> series_;
  Buffer<LabelView> labels_;
  Buffer<size_t> label_ends_;
};

enum class AdmissionResult : uint8_t { kStored, kRejected, kDropped };

absl::StatusOr<AdmissionResult> ValidateSeries(storage::WriteBatch& batch, uint32_t series,
                                               const LabelLimits& limits, const SeriesCheck* check,
                                               std::vector<LabelView>& labels) {
  const auto reject = [&](storage::RejectionCause cause, absl::FunctionRef<std::string()> why) {
    const auto describe = [&] {
      return Cat(storage::DescribeSeries(*batch.labels, series), ": ", why());
    };
    batch.rejections.Add(cause, describe, {.series = series});
    return AdmissionResult::kRejected;
  };
  absl::Status valid = batch.labels->ReadLabels(series, labels);
  if (absl::IsInvalidArgument(valid)) return valid;
  if (valid.ok() && check != nullptr && check->Drops(labels)) return AdmissionResult::kDropped;
  if (valid.ok()) valid = CanonicalizeSeries(labels, limits);
  if (!valid.ok())
    return reject(storage::RejectionCause::kLabels, [&] { return std::string(valid.message()); });
  if (check == nullptr || check->active == nullptr || batch.is_backfill)
    return AdmissionResult::kStored;
  const std::optional<ActiveSeries::ExceededLimit> exceeded = check->active->Admit(labels);
  if (!exceeded) return AdmissionResult::kStored;
  // The client has broken no limit, so it must keep its data.
  if (exceeded->kind == ActiveSeries::ExceededLimit::kMemory) {
    return absl::UnavailableError(
        Cat(storage::DescribeSeries(*batch.labels, series), ": ", exceeded->Describe(labels)));
  }
  return reject(storage::RejectionCause::kSeriesLimit, [&] { return exceeded->Describe(labels); });
}

void KeepStoredRows(storage::SampleRows& rows, std::span<const AdmissionResult> results,
                    DroppedRows& dropped) {
  const auto is_dropped = [results](uint32_t series) {
    return results[series] == AdmissionResult::kDropped;
  };
  const size_t histograms = std::ranges::count_if(rows.histograms, [&](const auto& histogram) {
    return is_dropped(rows.series[histogram.row]);
  });
  dropped.histograms += histograms;
  dropped.floats += std::ranges::count_if(rows.series, is_dropped) - histograms;
  dropped.exemplars +=
      std::ranges::count_if(rows.exemplars, is_dropped, &storage::SampleRows::ExemplarRow::series);
  rows.Filter([results](uint32_t series, Timestamp) {
    return results[series] == AdmissionResult::kStored;
  });
}

}  // namespace

TimeRules::TimeRules(const DbOptions& options, const Version& version, Timestamp newest_sample,
                     int64_t now_ms, Timestamp time_reached)
    : options_(options),
      now_ms_(now_ms),
      time_reached_(time_reached),
      cutoffs_(version.manifest.retention.policy, now_ms, newest_sample,
               version.manifest.retention.previous),
      size_cutoff_(version.manifest.size_cutoff),
      longest_cutoff_(std::max(cutoffs_.LongestCutoff(), size_cutoff_)),
      shortest_cutoff_(std::max(cutoffs_.ShortestCutoff(), longest_cutoff_)),
      newest_allowed_(SaturatingAdd(now_ms, options.max_future_ms)) {
  if (options.late_window_ms >= 0)
    oldest_in_window_ = SaturatingAdd(cutoffs_.reference(), -options.late_window_ms);
}

std::string TimeRules::Explain(storage::RejectionCause cause, Timestamp time) const {
  if (cause == storage::RejectionCause::kTooNew) {
    return Cat("is over ", FormatDuration(options_.max_future_ms),
               " ahead of the clock (--write.max-future)");
  }
  if (cause == storage::RejectionCause::kTooOld) {
    return Cat("is over ", FormatDuration(options_.late_window_ms),
               " behind the newest sample (--storage.tsdb.out-of-order-time-window)");
  }
  if (time < size_cutoff_) {
    return Cat("is before ", FormatTime(size_cutoff_),
               ", where the retention by size ends (--storage.tsdb.retention.size)");
  }
  return "is older than the retention (--storage.tsdb.retention.time, or a rule in --config.file)";
}

bool TimeRules::AllowsAll(const storage::WriteBatch& batch) const {
  return AllWithin(batch.rows, {std::max(shortest_cutoff_, oldest_in_window_), newest_allowed_});
}

absl::Status TimeRules::Apply(storage::WriteBatch& batch, const SeriesCheck* check) const {
  if (AllowsAll(batch)) return absl::OkStatus();
  if (now_ms_ < time_reached_ && !AllWithin(batch.rows, {kMinTime, newest_allowed_})) {
    return absl::UnavailableError(
        Cat("this server's clock is behind: it says ", FormatTime(now_ms_),
            ", but the stored data shows that it is ", FormatTime(time_reached_),
            " or later; set the clock, and the write is taken (--write.max-future)"));
  }

  std::vector<LabelView> labels;
  std::optional<uint32_t> validated_series;
  Timestamp series_cutoff = kMinTime;
  const auto is_expired = [&](uint32_t series, Timestamp time) {
    if (time < longest_cutoff_ || time >= shortest_cutoff_) return time < longest_cutoff_;
    if (std::exchange(validated_series, series) != series) {
      // Unreadable labels are rejected later, with their own cause.
      series_cutoff =
          batch.labels->ReadLabels(series, labels).ok() ? cutoffs_.CutoffFor(labels) : kMinTime;
    }
    return time < series_cutoff;
  };
  std::optional<uint32_t> checked_series;
  bool series_is_dropped = false;
  const auto is_dropped = [&](uint32_t series) {
    if (check == nullptr || check->drop.empty()) return false;
    if (std::exchange(checked_series, series) != series)
      series_is_dropped = batch.labels->ReadLabels(series, labels).ok() && check->Drops(labels);
    return series_is_dropped;
  };
  batch.rows.Filter([&](uint32_t series, Timestamp time) {
    storage::RejectionCause cause = storage::RejectionCause::kTooOld;
    if (time > newest_allowed_) {
      cause = storage::RejectionCause::kTooNew;
    } else if (is_expired(series, time)) {
      cause = storage::RejectionCause::kExpired;
    } else if (time >= oldest_in_window_) {
      return true;
    }
    if (is_dropped(series)) return true;
    const auto describe = [&] {
      return Cat(storage::DescribeSeries(*batch.labels, series), ": timestamp ", time, " (",
                 FormatTime(time), ") ", Explain(cause, time));
    };
    batch.rejections.Add(cause, describe, {series, time});
    return false;
  });
  return absl::OkStatus();
}

bool IsBackfill(const storage::WriteBatch& batch, int64_t now_ms) {
  if (batch.is_backfill) return true;
  constexpr size_t kMaxProbes = 64;
  const storage::SampleRows& rows = batch.rows;
  const size_t count = rows.size() + rows.exemplars.size();
  const size_t probes = std::min(count, kMaxProbes);
  size_t old = 0;
  for (size_t probe = 0; probe < probes; ++probe) {
    const size_t row = probe * count / probes;
    const Timestamp time =
        row < rows.size() ? rows.times[row] : rows.exemplars[row - rows.size()].time;
    old += time < now_ms - kHourMs;
  }
  return 2 * old > probes;
}

absl::StatusOr<bool> ResolveSeries(storage::WriteBatch& batch, head::Head& head,
                                   const LabelLimits& limits, const SeriesCheck* check,
                                   Buffer<SeriesId>& ids, DroppedRows& dropped) {
  const bool must_pass = check != nullptr && !(batch.is_backfill && check->drop.empty());
  const head::Head::RulesEpoch epoch = must_pass ? check->epoch : head::Head::kNoEpoch;
  ids.resize(batch.keys.size());
  if (head.FindSeries(batch.keys, ids, epoch) == 0) [[likely]]
    return true;

  std::vector<LabelView> labels;
  NewSeriesGroup group(epoch, batch.is_backfill);
  std::vector<AdmissionResult> results;
  bool added = true;
  for (const uint32_t series : UnknownSeriesInUse(batch.rows, ids)) {
    MR_ASSIGN(const AdmissionResult result, ValidateSeries(batch, series, limits, check, labels));
    if (result != AdmissionResult::kStored) {
      results.resize(ids.size(), AdmissionResult::kStored);
      results[series] = result;
      continue;
    }
    group.Add(batch.keys[series], labels, &ids[series]);
    if (group.is_full()) added = group.MoveInto(head);
    if (!added) break;
  }
  if (!results.empty()) KeepStoredRows(batch.rows, results, dropped);
  return added && group.MoveInto(head);
}

}  // namespace millrace::db
