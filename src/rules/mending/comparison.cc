#include "rules/mending/comparison.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "rules/mending/stored_inputs.h"

namespace millrace::rules {
namespace {

// The store derives a counter's reset hints, and a NaN's payload means nothing.
bool AreSameSample(const Output& a, size_t in_a, const Output& b, size_t in_b) {
  if (a.is_stale(in_a) != b.is_stale(in_b)) return false;
  const Histogram* const first = a.histogram(in_a);
  const Histogram* const second = b.histogram(in_b);
  if (first == nullptr || second == nullptr) {
    return first == second &&
           (a.values[in_a] == b.values[in_b] ||
            (std::isnan(FromBits(a.values[in_a])) && std::isnan(FromBits(b.values[in_b]))));
  }
  Histogram hinted = *first;
  hinted.reset_hint = second->reset_hint;
  return hinted == *second;
}

// Walks sorted times, for questions in rising order.
class TimeCursor {
 public:
  TimeCursor(const std::vector<Timestamp>& times, Timestamp from)
      : times_(times), index_(std::ranges::lower_bound(times, from) - times.begin()) {}

  // If true, index() is that of the first such time.
  bool HasAnyIn(TimeRange range) {
    while (index_ < times_.size() && times_[index_] < range.min) ++index_;
    return index_ < times_.size() && times_[index_] <= range.max;
  }
  size_t index() const { return index_; }

 private:
  const std::vector<Timestamp>& times_;
  size_t index_;
};

struct ComparedSeries {
  Output own;                    // The stored samples on the grid that count as the rule's.
  std::vector<Timestamp> taken;  // The times of the stored samples that must stay.
  bool is_foreign = false;       // Someone else's series.
  Output written;
};

class Comparison {
 public:
  Comparison(const Rule& rule, const Ownership* owned, MemoryBudget* memory)
      : rule_(rule), grid_(rule.group.grid), owned_(owned), memory_(memory) {}

  absl::Status ReadStored(const storage::Queryable& stored, TimeRange times,
                          const storage::ReadContext& context) {
    MR_ASSIGN(const auto set, stored.Select(rule_.output, times, context));
    const std::unique_ptr<storage::SeriesIterator> iter = set->NewIterator();
    for (size_t i = 0; i < set->size(); ++i) {
      MR_TRY(iter->Seek(i));
      ComparedSeries series = {Output::Of(iter->labels())};
      while (!series.is_foreign) {
        MR_ASSIGN(const storage::SampleBatchView batch, iter->Next());
        if (batch.empty()) break;
        MR_TRY(memory_.Grow(batch.size() * kBytesPerSample +
                            batch.histograms.size() * kBytesPerHistogram));
        Sort(batch, series);
      }
      MR_TRY(memory_.Grow(kBytesPerSeries));
      const uint64_t hash = series.own.hash;
      series_.emplace(hash, std::move(series));
    }
    return absl::OkStatus();
  }

  // What to write at `steps`, which are later than all that was accepted.
  Outputs Compare(const Outputs& wanted, TimeRange steps) const {
    Outputs corrections;
    absl::flat_hash_set<uint64_t> compared;
    const Output no_samples;
    const ComparedSeries not_stored;
    for (const Output& one : wanted) {
      const auto found = series_.find(one.hash);
      CompareSeries(one, found != series_.end() ? found->second : not_stored, steps, corrections);
      compared.insert(one.hash);
    }
    for (const auto& [hash, series] : series_) {
      if (!compared.contains(hash)) CompareSeries(no_samples, series, steps, corrections);
    }
    return corrections;
  }

  absl::Status Accept(Outputs corrections) {
    for (Output& one : corrections) {
      MR_TRY(memory_.Grow(kBytesPerSeries + one.times.size() * kBytesPerSample +
                          one.histograms.size() * kBytesPerHistogram));
      Output& written = series_[one.hash].written;
      if (written.times.empty()) {
        written = std::move(one);
        continue;
      }
      for (size_t i = 0; i < one.times.size(); ++i)
        written.Add(one.times[i], one.values[i], one.histogram(i));
    }
    return absl::OkStatus();
  }

  // Writes only add samples. So if a step with a result has no input at all, its inputs were lost
  // unheard, as with a file that was removed, and the result is all that is left of them.
  absl::Status SpareOrphans(const storage::Queryable& stored, const Options& options,
                            const storage::ReadContext& context) {
    if (rule_.inputs.all.empty()) return absl::OkStatus();
    TimeSet overwritten;
    for (const auto& [hash, series] : series_) {
      for (const Timestamp step : series.written.times) {
        if (HasResultAt(series, step)) overwritten.Add({step, step}, grid_.interval_ms);
      }
    }
    MR_ASSIGN(const TimeSet orphans, StepsWithoutSamples(rule_.inputs.all, options.replica_labels,
                                                         stored, std::move(overwritten), context));
    if (orphans.empty()) return absl::OkStatus();
    for (auto& [hash, series] : series_) {
      Output all = std::exchange(series.written, {});
      series.written.hash = all.hash;
      series.written.labels = std::move(all.labels);
      auto orphan = orphans.ranges().begin();
      for (size_t i = 0; i < all.times.size(); ++i) {
        const Timestamp step = all.times[i];
        while (orphan != orphans.ranges().end() && orphan->max < step) ++orphan;
        const bool is_orphan = orphan != orphans.ranges().end() && orphan->Contains(step);
        if (!is_orphan || !HasResultAt(series, step))
          series.written.Add(step, all.values[i], all.histogram(i));
      }
    }
    return absl::OkStatus();
  }

  void Finish(Corrections& out) {
    out.compared_series = series_.size();
    for (auto& [hash, series] : series_) {
      if (!series.written.times.empty()) out.series.push_back(std::move(series.written));
    }
    std::ranges::sort(out.series, {}, &Output::labels);
  }

 private:
  static constexpr size_t kBytesPerSeries = 512;
  static constexpr size_t kBytesPerSample = 48;
  static constexpr size_t kBytesPerHistogram = 1024;

  // Decides whose each sample is.
  void Sort(const storage::SampleBatchView& batch, ComparedSeries& series) const {
    TimeRange claim;
    if (owned_ != nullptr) {
      const auto found = owned_->ledger.claims.find(series.own.hash);
      claim = found != owned_->ledger.claims.end() ? found->second : TimeRange::Empty();
    }
    for (size_t i = 0; i < batch.size(); ++i) {
      const Timestamp time = batch.times[i];
      const bool is_float = batch.histograms.empty();
      const bool is_stale = (is_float ? batch.values[i] : batch.histograms[i].sum) == kStaleMarker;
      const bool is_own = claim.Contains(time) && grid_.Has(time);
      if (!is_stale && (owned_ == nullptr || !is_own)) {
        series.taken.push_back(time);
        // What is from before the rule's first step may be from an earlier form of the rule.
        series.is_foreign |= claim.empty() && time >= owned_->ledger.steps.ranges()[0].min;
      }
      if (!is_own) continue;
      if (is_float || is_stale) {
        series.own.Add(time, is_stale ? kStaleMarker : batch.values[i]);
      } else {
        const Histogram as_floats =
            promql::ToStoredHistogram(promql::ToFloatHistogram(batch.histograms[i]));
        series.own.Add(time, 0, &as_floats);
      }
    }
  }

  static bool HasResultAt(const ComparedSeries& series, Timestamp step) {
    TimeCursor have(series.own.times, step);
    return have.HasAnyIn({step, step}) && !series.own.is_stale(have.index());
  }

  // Whether the rule's last sample before `step` is one that a query would show.
  static bool IsLiveBefore(const ComparedSeries& series, Timestamp step) {
    const Output& own = series.own;
    const Output& written = series.written;
    const size_t earlier = TimeCursor(own.times, step).index();
    if (!written.times.empty() && (earlier == 0 || own.times[earlier - 1] <= written.times.back()))
      return !written.is_stale(written.times.size() - 1);
    return earlier > 0 && !own.is_stale(earlier - 1);
  }

  void CompareSeries(const Output& wanted, const ComparedSeries& series, TimeRange steps,
                     Outputs& corrections) const {
    const Output& named = !wanted.times.empty()           ? wanted
                          : !series.written.times.empty() ? series.written
                                                          : series.own;
    if (series.is_foreign || named.times.empty()) return;
    const bool may_end = owned_ == nullptr || !owned_->shared.contains(named.hash);
    const int64_t taken_ms = owned_ == nullptr ? grid_.interval_ms - 1 : 0;
    TimeCursor want(wanted.times, steps.min);
    TimeCursor have(series.own.times, steps.min);
    TimeCursor taken(series.taken, steps.min - taken_ms);
    bool is_live = IsLiveBefore(series, steps.min);
    Output out;
    for (Timestamp step = steps.min; step <= steps.max; step += grid_.interval_ms) {
      const bool has = have.HasAnyIn({step, step});
      if (has) is_live = !series.own.is_stale(have.index());
      if (taken.HasAnyIn({step - taken_ms, step})) {
        is_live = is_live && has;
      } else if (want.HasAnyIn({step, step})) {
        if (!has || !AreSameSample(wanted, want.index(), series.own, have.index()))
          out.Add(step, wanted.values[want.index()], wanted.histogram(want.index()));
        is_live = true;
      } else if (std::exchange(is_live, false) && may_end) {
        out.Add(step, kStaleMarker);
      }
    }
    if (out.times.empty()) return;
    out.hash = named.hash;
    out.labels = named.labels;
    corrections.push_back(std::move(out));
  }

  const Rule& rule_;
  const Grid grid_;
  const Ownership* const owned_;
  MemoryReservation memory_;
  absl::flat_hash_map<uint64_t, ComparedSeries> series_;
};

}  // namespace

absl::StatusOr<Corrections> FindCorrections(const Evaluator& evaluator, const Rule& rule,
                                            const storage::Queryable& stored, TimeRange steps,
                                            const Ownership* owned,
                                            const storage::ReadContext& context) {
  const int64_t interval_ms = rule.group.grid.interval_ms;
  const int64_t behind_ms = std::max(evaluator.options().lookback_ms, interval_ms);
  Comparison comparison(rule, owned, context.memory);
  MR_TRY(comparison.ReadStored(stored, {steps.min - behind_ms, steps.max}, context));

  Corrections out;
  const auto fail = [&](Timestamp step, const absl::Status& status) {
    if (out.failed_steps++ == 0) out.first_failure = Annotate(status, Cat("at ", FormatTime(step)));
  };
  bool depends_on_range = false;
  const auto compare = [&](TimeRange piece) -> absl::StatusOr<Outputs> {
    MR_ASSIGN(Answer answer, evaluator.Ask(rule, stored, piece, context));
    MR_ASSIGN(const Outputs wanted, Evaluator::Record(rule, answer));
    depends_on_range = answer.depends_on_range;
    return comparison.Compare(wanted, piece);
  };
  // Running out of memory here is no fault of a step, so it must not look like one.
  absl::Status accepted;
  const auto accept = [&](Outputs corrections) {
    accepted = comparison.Accept(std::move(corrections));
    return accepted.ok() ? absl::OkStatus() : absl::AbortedError("");
  };
  const auto attempt_exactly = [&](TimeRange piece) {
    MR_ASSIGN(Outputs corrections, compare(piece));
    return accept(std::move(corrections));
  };
  const auto attempt = [&](TimeRange piece) {
    MR_ASSIGN(Outputs corrections, compare(piece));
    if (!depends_on_range || owned == nullptr) return accept(std::move(corrections));
    // The range query only says where to look. A change also bears on the next step's markers.
    std::set<Timestamp> suspect;
    for (const Output& one : corrections) {
      for (const Timestamp step : one.times)
        suspect.insert({step, std::min(step + interval_ms, piece.max)});
    }
    for (const Timestamp step : suspect)
      MR_TRY(InPieces(rule, {step, step}, attempt_exactly, fail));
    return absl::OkStatus();
  };
  const absl::Status covered = InPieces(rule, steps, attempt, fail);
  MR_TRY(accepted);
  MR_TRY(covered);
  if (owned != nullptr) MR_TRY(comparison.SpareOrphans(stored, evaluator.options(), context));
  comparison.Finish(out);
  return out;
}

}  // namespace millrace::rules
