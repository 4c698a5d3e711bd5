#include "cli/compare/series_comparison.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"

namespace millrace::cli {
namespace {

using HeldSample = HeldSamples::Sample;

std::vector<std::pair<int64_t, HistogramCount>> FilledBuckets(const Buckets& buckets) {
  std::vector<std::pair<int64_t, HistogramCount>> filled;
  size_t at = 0;
  ForEachBucketIndex(buckets.spans, [&](int64_t index) {
    if (const HistogramCount count = buckets.counts[at++]; count != 0)
      filled.emplace_back(index, count);
  });
  return filled;
}

bool HoldTheSame(const Histogram& a, const Histogram& b) {
  const auto fields = [](const Histogram& h) {
    return std::tuple(h.is_float, h.reset_hint == ResetHint::kGauge, h.schema, h.zero_threshold,
                      h.zero_count, h.count, h.sum);
  };
  return fields(a) == fields(b) && a.custom_bounds == b.custom_bounds &&
         FilledBuckets(a.positive) == FilledBuckets(b.positive) &&
         FilledBuckets(a.negative) == FilledBuckets(b.negative);
}

// VictoriaMetrics keeps about 12 digits of a fraction, and all of a whole number. The values in one
// of its blocks share an exponent, so none has a digit finer than the 18th of the greatest.
bool IsRoundedAlike(double a, double b, double greatest) {
  if (!std::isfinite(a) || !std::isfinite(b)) return false;
  const double size = std::max(std::abs(a), std::abs(b));
  const bool are_whole = a == std::trunc(a) && b == std::trunc(b) && size < 0x1p48;
  return std::abs(a - b) <= (are_whole ? 0 : 2e-12 * size) + 2e-18 * greatest;
}

double GreatestFinite(const std::vector<HeldSample>& samples) {
  double greatest = 0;
  for (const HeldSample& sample : samples) {
    if (!sample.is_histogram && std::isfinite(FromBits(sample.value)))
      greatest = std::max(greatest, std::abs(FromBits(sample.value)));
  }
  return greatest;
}

bool IsPlainNan(const HeldSample& sample) {
  return !sample.is_histogram && sample.value != kStaleMarker && std::isnan(FromBits(sample.value));
}

std::string DescribeFloatBits(FloatBits bits) {
  if (bits == kStaleMarker) return "a stale marker";
  if (std::isnan(FromBits(bits))) return Cat("NaN (0x", absl::Hex(bits), ")");
  std::array<char, 32> text;
  return {text.data(), std::to_chars(text.begin(), text.end(), FromBits(bits)).ptr};
}

std::string DescribeHeldSample(const HeldSamples& held, const HeldSample& sample) {
  if (!sample.is_histogram) return DescribeFloatBits(sample.value);
  const Histogram& histogram = held.histogram(sample);
  return Cat("a histogram of count ",
             histogram.is_float ? DescribeFloatBits(histogram.count) : Cat(histogram.count),
             " and sum ", DescribeFloatBits(histogram.sum));
}

std::string DescribeMismatch(const Mismatch& mismatch, std::string_view how) {
  if (mismatch.samples == 1) return Cat("1 sample ", how, " at ", FormatTime(mismatch.times.min));
  return Cat(mismatch.samples, " samples ", how, " from ", FormatTime(mismatch.times.min), " to ",
             FormatTime(mismatch.times.max));
}

}  // namespace

void HeldSamples::Add(const storage::SampleBatchView& batch) {
  for (size_t i = 0; i < batch.size(); ++i) {
    if (batch.histograms.empty() || batch.histograms[i].is_stale()) {
      samples_.push_back(
          {batch.times[i], batch.histograms.empty() ? batch.values[i] : kStaleMarker, false});
    } else {
      samples_.push_back({batch.times[i], histograms_.size(), true});
      histograms_.push_back(batch.histograms[i]);
    }
  }
}

void HeldSamples::Clear() {
  samples_.clear();
  histograms_.clear();
}

const std::vector<HeldSample>& HeldSamples::Sorted() {
  if (std::ranges::adjacent_find(samples_, std::greater_equal(), &Sample::time) == samples_.end())
    return samples_;
  std::ranges::reverse(samples_);
  std::ranges::stable_sort(samples_, {}, &Sample::time);
  const auto coincide = [](const Sample& a, const Sample& b) { return a.time == b.time; };
  samples_.erase(std::unique(samples_.begin(), samples_.end(), coincide), samples_.end());
  return samples_;
}

void SampleVerdicts::Add(const SampleVerdicts& other) {
  agreed += other.agreed;
  rounded += other.rounded;
  largest_rounding = std::max(largest_rounding, other.largest_rounding);
  dropped_nans += other.dropped_nans;
  for (const size_t store : {0, 1}) only_in[store].Add(other.only_in[store]);
  unequal.Add(other.unequal);
}

Mismatch SampleVerdicts::mismatches() const {
  Mismatch all = unequal;
  for (const Mismatch& extra : only_in) all.Add(extra);
  return all;
}

std::vector<std::string> SeriesComparison::Describe() const {
  std::vector<std::string> phrases;
  for (const size_t store : {0, 1}) {
    if (const Mismatch& extra = verdicts.only_in[store]; extra.samples > 0)
      phrases.push_back(DescribeMismatch(extra, Cat("only in the ", kStoreNames[store])));
  }
  if (verdicts.unequal.samples > 0) {
    phrases.push_back(Cat(DescribeMismatch(verdicts.unequal, "unequal"),
                          verdicts.unequal.samples > 1 ? "; the earliest is " : ": ",
                          first_unequal[0], " in the first, ", first_unequal[1], " in the second"));
  }
  return phrases;
}

SeriesComparison CompareSeries(std::array<HeldSamples, 2>& held,
                               std::array<bool, 2> is_victoria_metrics) {
  SeriesComparison result;
  SampleVerdicts& verdicts = result.verdicts;
  const std::vector<HeldSample>& first = held[0].Sorted();
  const std::vector<HeldSample>& second = held[1].Sorted();
  const bool may_round = is_victoria_metrics[0] || is_victoria_metrics[1];
  const double greatest = may_round ? std::min(GreatestFinite(first), GreatestFinite(second)) : 0;

  const auto count_lone = [&](size_t store, const HeldSample& sample) {
    if (is_victoria_metrics[1 - store] && IsPlainNan(sample)) {
      ++verdicts.dropped_nans;
    } else {
      verdicts.only_in[store].Add({1, {sample.time, sample.time}});
    }
  };
  const auto agree = [&](const HeldSample& a, const HeldSample& b) {
    if (a.is_histogram != b.is_histogram) return false;
    if (a.is_histogram) return HoldTheSame(held[0].histogram(a), held[1].histogram(b));
    if (a.value == b.value) return true;
    const double x = FromBits(a.value);
    const double y = FromBits(b.value);
    if (!may_round || !IsRoundedAlike(x, y, greatest)) return false;
    ++verdicts.rounded;
    const double part = x == y ? 0 : std::abs(x - y) / std::max(std::abs(x), std::abs(y));
    verdicts.largest_rounding = std::max(verdicts.largest_rounding, part);
    return true;
  };

  for (auto a = first.begin(), b = second.begin(); a != first.end() || b != second.end();) {
    if (b == second.end() || (a != first.end() && a->time < b->time)) {
      count_lone(0, *a++);
    } else if (a == first.end() || b->time < a->time) {
      count_lone(1, *b++);
    } else {
      if (agree(*a, *b)) {
        ++verdicts.agreed;
      } else {
        if (verdicts.unequal.samples == 0)
          result.first_unequal = {DescribeHeldSample(held[0], *a), DescribeHeldSample(held[1], *b)};
        verdicts.unequal.Add({1, {a->time, a->time}});
      }
      ++a;
      ++b;
    }
  }
  return result;
}

}  // namespace millrace::cli
