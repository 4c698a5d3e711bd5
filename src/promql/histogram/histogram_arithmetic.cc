#include "promql/histogram/histogram_arithmetic.h"

#include <algorithm>
#include <optional>

#include "promql/engine/arithmetic.h"

namespace millrace::promql {
namespace {

constexpr SparseBuckets FloatHistogram::*kSides[] = {&FloatHistogram::positive,
                                                     &FloatHistogram::negative};

template <typename AnyHistogram, typename Visit>
void ForEachNumber(AnyHistogram& histogram, Visit visit) {
  visit(histogram.zero_count);
  visit(histogram.count);
  visit(histogram.sum);
  for (const auto side : kSides) {
    for (auto& bucket : histogram.*side) visit(bucket.count);
  }
}

bool SameLayout(const FloatHistogram& a, const FloatHistogram& b) {
  return a.schema == b.schema && a.zero_threshold == b.zero_threshold &&
         a.custom_bounds == b.custom_bounds;
}

FloatHistogram EmptyLike(const FloatHistogram& model) {
  return {.reset_hint = model.reset_hint,
          .schema = model.schema,
          .zero_threshold = model.zero_threshold,
          .custom_bounds = model.custom_bounds};
}

// `threshold`, or the end of the populated bucket that it would cut in two.
double ThresholdBetweenBuckets(const FloatHistogram& histogram, double threshold) {
  if (!(histogram.zero_threshold < threshold)) return threshold;
  for (const auto side : kSides) {
    for (const IndexedCount bucket : histogram.*side) {
      if (BucketBound(histogram, bucket.index - 1) >= threshold) break;
      if (bucket.count != 0) threshold = std::max(threshold, BucketBound(histogram, bucket.index));
    }
  }
  return threshold;
}

// An empty histogram in the finest layout that both can be converted to. It has the hint of `a`.
FloatHistogram CommonLayout(const FloatHistogram& a, const FloatHistogram& b) {
  FloatHistogram common = {.reset_hint = a.reset_hint, .schema = std::min(a.schema, b.schema)};
  std::ranges::set_intersection(a.custom_bounds, b.custom_bounds,
                                std::back_inserter(common.custom_bounds));
  for (double wider = std::max(a.zero_threshold, b.zero_threshold); wider > common.zero_threshold;
       wider = ThresholdBetweenBuckets(a, ThresholdBetweenBuckets(b, wider))) {
    common.zero_threshold = wider;
  }
  return common;
}

// Where bucket `index` of `from` lies in the coarser layout of `to`. Empty for the zero bucket.
std::optional<int32_t> MapBucket(const FloatHistogram& from, int32_t index,
                                 const FloatHistogram& to) {
  if (from.has_custom_buckets()) {
    if (from.custom_bounds.size() == to.custom_bounds.size()) return index;
    return std::ranges::lower_bound(to.custom_bounds, BucketBound(from, index)) -
           to.custom_bounds.begin();
  }
  if (from.zero_threshold < to.zero_threshold && BucketBound(from, index - 1) < to.zero_threshold) {
    return std::nullopt;
  }
  return ((index - 1) >> (from.schema - to.schema)) + 1;
}

// Lists in `side` every bucket that those of `source` will be added to.
void MakeRoom(const FloatHistogram& from, const SparseBuckets& source, const FloatHistogram& to,
              SparseBuckets& side) {
  const size_t listed = side.size();
  size_t at = 0;
  for (const IndexedCount bucket : source) {
    const std::optional<int32_t> index = MapBucket(from, bucket.index, to);
    if (!index) continue;
    while (at < listed && side[at].index < *index) ++at;
    const bool exists = (at < listed && side[at].index == *index) ||
                        (side.size() > listed && side.back().index == *index);
    if (!exists) side.push_back({*index, 0});
  }
  std::ranges::inplace_merge(side, side.begin() + listed, {}, &IndexedCount::index);
}

// Adds `from` times `factor` to `to`, whose layout is the same or coarser. With `error`, which has
// the buckets of `to`, the sums are compensated.
void Accumulate(const FloatHistogram& from, double factor, FloatHistogram& to,
                FloatHistogram* error = nullptr) {
  const auto add = [&](double value, auto field) {
    if (error == nullptr) {
      field(to) += value * factor;
    } else {
      AddCompensated(value * factor, field(to), field(*error));
    }
  };
  const auto zero_count = [](FloatHistogram& h) -> double& { return h.zero_count; };
  add(from.zero_count, zero_count);
  add(from.count, [](FloatHistogram& h) -> double& { return h.count; });
  add(from.sum, [](FloatHistogram& h) -> double& { return h.sum; });
  for (const auto side : kSides) {
    MakeRoom(from, from.*side, to, to.*side);
    if (error != nullptr && (error->*side).size() != (to.*side).size()) {
      MakeRoom(from, from.*side, to, error->*side);
    }
    size_t at = 0;
    for (const IndexedCount bucket : from.*side) {
      const std::optional<int32_t> index = MapBucket(from, bucket.index, to);
      if (!index) {
        add(bucket.count, zero_count);
        continue;
      }
      while ((to.*side)[at].index < *index) ++at;
      add(bucket.count, [&](FloatHistogram& h) -> double& { return (h.*side)[at].count; });
    }
  }
}

FloatHistogram InLayout(const FloatHistogram& histogram, FloatHistogram layout) {
  Accumulate(histogram, 1, layout);
  return layout;
}

ResetHint CombineHints(ResetHint a, ResetHint b) {
  if (a == ResetHint::kGauge || b == ResetHint::kGauge) return ResetHint::kGauge;
  return a == b ? a : ResetHint::kUnknown;
}

CombineOutcome CombineHistograms(FloatHistogram& target, const FloatHistogram& other,
                                 double factor) {
  if (target.has_custom_buckets() != other.has_custom_buckets()) return {.incompatible = true};
  const auto [lower_hint, higher_hint] = std::minmax(target.reset_hint, other.reset_hint);
  const CombineOutcome outcome = {
      .bounds_reconciled = target.custom_bounds != other.custom_bounds,
      .resets_conflict = lower_hint == ResetHint::kReset && higher_hint == ResetHint::kNoReset};
  if (!SameLayout(target, other)) target = InLayout(target, CommonLayout(target, other));
  target.reset_hint = CombineHints(target.reset_hint, other.reset_hint);
  Accumulate(other, factor, target);
  return outcome;
}

// Both histograms must have the same layout.
bool AnyBucketDecreased(const FloatHistogram& previous, const FloatHistogram& next) {
  if (next.zero_count < previous.zero_count) return true;
  for (const auto side : kSides) {
    auto now = (next.*side).begin();
    for (const IndexedCount before : previous.*side) {
      while (now != (next.*side).end() && now->index < before.index) ++now;
      const bool is_listed = now != (next.*side).end() && now->index == before.index;
      if (is_listed ? now->count < before.count : before.count != 0) return true;
    }
  }
  return false;
}

bool SamePopulatedBuckets(const SparseBuckets& a, const SparseBuckets& b) {
  const auto is_populated = [](IndexedCount bucket) { return bucket.count != 0; };
  for (auto x = a.begin(), y = b.begin();; ++x, ++y) {
    x = std::find_if(x, a.end(), is_populated);
    y = std::find_if(y, b.end(), is_populated);
    if (x == a.end() || y == b.end()) return x == a.end() && y == b.end();
    if (x->index != y->index || ToBits(x->count) != ToBits(y->count)) return false;
  }
}

}  // namespace

CombineOutcome AddHistogram(FloatHistogram& target, const FloatHistogram& other) {
  return CombineHistograms(target, other, 1);
}

CombineOutcome SubtractHistogram(FloatHistogram& target, const FloatHistogram& other) {
  return CombineHistograms(target, other, -1);
}

void MultiplyHistogram(FloatHistogram& histogram, double factor) {
  ForEachNumber(histogram, [factor](double& number) { number *= factor; });
  if (histogram.has_custom_buckets()) histogram.zero_count = 0;
  if (factor < 0) histogram.reset_hint = ResetHint::kGauge;
}

void DivideHistogram(FloatHistogram& histogram, double divisor) {
  if (divisor == 0) histogram.positive = histogram.negative = {};
  ForEachNumber(histogram, [divisor](double& number) { number /= divisor; });
  if (divisor < 0) histogram.reset_hint = ResetHint::kGauge;
}

void ReduceSchema(FloatHistogram& histogram, int32_t schema) {
  if (schema == histogram.schema) return;
  histogram = InLayout(histogram, {.schema = schema, .zero_threshold = histogram.zero_threshold});
}

void DropEmptyBuckets(FloatHistogram& histogram) {
  for (const auto side : kSides) {
    std::erase_if(histogram.*side, [](IndexedCount bucket) { return bucket.count == 0; });
  }
}

bool SameHistogram(const FloatHistogram& a, const FloatHistogram& b) {
  return SameLayout(a, b) && ToBits(a.count) == ToBits(b.count) && ToBits(a.sum) == ToBits(b.sum) &&
         ToBits(a.zero_count) == ToBits(b.zero_count) &&
         SamePopulatedBuckets(a.positive, b.positive) &&
         SamePopulatedBuckets(a.negative, b.negative);
}

bool IsHistogramReset(const FloatHistogram& previous, const FloatHistogram& next) {
  if (next.reset_hint == ResetHint::kReset) return true;
  if (next.reset_hint == ResetHint::kNoReset) return false;
  if (next.count < previous.count || next.has_custom_buckets() != previous.has_custom_buckets()) {
    return true;
  }
  if (SameLayout(previous, next)) return AnyBucketDecreased(previous, next);
  // Without a reset, exponential buckets can only grow coarser and the zero bucket wider.
  const FloatHistogram common = CommonLayout(previous, next);
  if (common.schema != next.schema || common.zero_threshold != next.zero_threshold) return true;
  return AnyBucketDecreased(InLayout(previous, common), InLayout(next, common));
}

void HistogramSum::Add(const FloatHistogram& histogram) {
  if (count_++ == 0) sum_ = error_ = EmptyLike(histogram);
  saw_reset_ |= histogram.reset_hint == ResetHint::kReset;
  saw_no_reset_ |= histogram.reset_hint == ResetHint::kNoReset;
  if (is_mean_) {
    ForEachNumber(histogram, [this](double number) {
      if (std::abs(number) >= kHugeValue) ScaleDown();
    });
  }
  Include(histogram, is_scaled_ ? kHugeScale : 1);
}

void HistogramSum::Merge(HistogramSum other) {
  if (empty()) std::swap(*this, other);
  if (other.empty()) return;
  if (other.is_scaled_) ScaleDown();
  if (is_scaled_) other.ScaleDown();
  count_ += other.count_;
  saw_reset_ |= other.saw_reset_;
  saw_no_reset_ |= other.saw_no_reset_;
  outcome_.incompatible |= other.outcome_.incompatible;
  outcome_.bounds_reconciled |= other.outcome_.bounds_reconciled;
  Include(other.sum_, 1);
  other.error_.reset_hint = other.sum_.reset_hint;
  Include(other.error_, 1);
}

void HistogramSum::Include(const FloatHistogram& histogram, double factor) {
  outcome_.incompatible |= histogram.has_custom_buckets() != sum_.has_custom_buckets();
  if (outcome_.incompatible) return;
  outcome_.bounds_reconciled |= histogram.custom_bounds != sum_.custom_bounds;
  if (!SameLayout(sum_, histogram)) {
    const FloatHistogram old_sum = std::exchange(sum_, CommonLayout(sum_, histogram));
    const FloatHistogram old_error = std::exchange(error_, sum_);
    Accumulate(old_sum, 1, sum_, &error_);
    Accumulate(old_error, 1, error_);
  }
  sum_.reset_hint = CombineHints(sum_.reset_hint, histogram.reset_hint);
  Accumulate(histogram, factor, sum_, &error_);
  // An infinite sum has no rounding error to make up for.
  ForEachNumber(error_, [](double& number) { number = std::isfinite(number) ? number : 0; });
}

void HistogramSum::ScaleDown() {
  if (std::exchange(is_scaled_, true)) return;
  MultiplyHistogram(sum_, kHugeScale);
  MultiplyHistogram(error_, kHugeScale);
}

CombineOutcome HistogramSum::outcome() const {
  return {outcome_.incompatible, outcome_.bounds_reconciled, saw_reset_ && saw_no_reset_};
}

FloatHistogram HistogramSum::Result() const {
  FloatHistogram result = sum_;
  FloatHistogram error = error_;
  if (is_mean_) {
    DivideHistogram(result, count_);
    DivideHistogram(error, count_);
  }
  Accumulate(error, 1, result);
  if (is_scaled_) MultiplyHistogram(result, 1 / kHugeScale);
  return result;
}

}  // namespace millrace::promql
