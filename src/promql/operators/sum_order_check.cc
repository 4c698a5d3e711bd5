#include "promql/operators/sum_order_check.h"

namespace millrace::promql {
namespace {

// The most that one addition loses, relative to its result.
constexpr double kRoundoff = 0x1p-53;

bool IsFarFromOverflow(Magnitudes terms) { return terms.max < 0x1p900 && terms.min > 0x1p-900; }

// Every error is a multiple of the last bit of the smallest term, and all errors together are at
// most count^2 * kRoundoff * terms.max. A merge of histogram sums makes twice the additions, and a
// further factor of two is for safety.
bool HasExactErrors(Magnitudes terms, double count) {
  return 8 * count * count * kRoundoff * terms.max <= terms.min;
}

}  // namespace

double NormalizedMean(double sum, double error, double count) {
  if (!std::isfinite(sum)) return sum;
  double rest = 0;
  AddCompensated(error, sum, rest);
  return CompensatedMean(sum, rest, count);
}

void SumOrderCheck::Add(const StepColumn& column) {
  floats_.Include(MagnitudesOf(column.values));
  if (column.histograms.empty()) return;
  ++histogram_rows_;
  for (const HistogramPtr& histogram : column.histograms) {
    if (histogram == nullptr) continue;
    AddLayout(*histogram);
    histogram_sums_.Add(histogram->sum);
    histogram_counts_.Add(histogram->count);
    histogram_counts_.Add(histogram->zero_count);
    for (const IndexedCount bucket : histogram->positive) histogram_counts_.Add(bucket.count);
    for (const IndexedCount bucket : histogram->negative) histogram_counts_.Add(bucket.count);
  }
}

void SumOrderCheck::AddLayout(const FloatHistogram& histogram) {
  if (!layout_) {
    layout_ = FloatHistogram{.schema = histogram.schema,
                             .zero_threshold = histogram.zero_threshold,
                             .custom_bounds = histogram.custom_bounds};
  }
  has_other_layouts_ |= layout_->schema != histogram.schema ||
                        layout_->zero_threshold != histogram.zero_threshold ||
                        layout_->custom_bounds != histogram.custom_bounds;
}

void SumOrderCheck::Merge(const SumOrderCheck& other) {
  floats_.Include(other.floats_);
  histogram_counts_.Include(other.histogram_counts_);
  histogram_sums_.Include(other.histogram_sums_);
  histogram_rows_ += other.histogram_rows_;
  has_other_layouts_ |= other.has_other_layouts_;
  if (other.layout_) AddLayout(*other.layout_);
}

bool SumOrderCheck::HoldsForFloats(double sum, double error, double count) const {
  if (!IsFarFromOverflow(floats_)) return false;
  if (count <= 2 || !std::isfinite(sum) || HasExactErrors(floats_, count)) return true;
  // Adding up the errors loses at most a quarter of this, in this order and in any other.
  const double doubt = 4 * count * count * count * kRoundoff * kRoundoff * floats_.max;
  if (sum + (error - doubt) != sum + (error + doubt)) return false;
  return !is_mean_ ||
         NormalizedMean(sum, error - doubt, count) == NormalizedMean(sum, error + doubt, count);
}

bool SumOrderCheck::HoldsForHistograms() const {
  if (histogram_rows_ < 2 || !layout_) return true;
  const auto is_exact = [this](Magnitudes terms) {
    return IsFarFromOverflow(terms) && HasExactErrors(terms, static_cast<double>(histogram_rows_));
  };
  return !is_mean_ && !has_other_layouts_ && is_exact(histogram_counts_) &&
         is_exact(histogram_sums_);
}

}  // namespace millrace::promql
