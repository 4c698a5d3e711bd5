#pragma once

// Sums, differences and comparisons of histograms. Two histograms with different buckets are first
// brought to the finest layout that both can take.

#include <memory>

#include "promql/histogram/float_histogram.h"

namespace millrace::promql {

using HistogramPtr = std::shared_ptr<const FloatHistogram>;

inline HistogramPtr Share(FloatHistogram histogram) {
  return std::make_shared<const FloatHistogram>(std::move(histogram));
}

// What happened when histograms were combined.
struct CombineOutcome {
  bool incompatible = false;       // Custom buckets met exponential ones. There is no result.
  bool bounds_reconciled = false;  // Only the custom bounds that all share were kept.
  bool resets_conflict = false;    // One hinted at a reset, and another at none.
};

CombineOutcome AddHistogram(FloatHistogram& target, const FloatHistogram& other);
CombineOutcome SubtractHistogram(FloatHistogram& target, const FloatHistogram& other);

// A negative number makes a gauge. Dividing by zero removes the buckets.
void MultiplyHistogram(FloatHistogram& histogram, double factor);
void DivideHistogram(FloatHistogram& histogram, double divisor);

// Needs an exponential schema, and one that is no finer than the histogram's.
void ReduceSchema(FloatHistogram& histogram, int32_t schema);
void DropEmptyBuckets(FloatHistogram& histogram);

// Compares bits. Ignores hints and empty buckets.
bool SameHistogram(const FloatHistogram& a, const FloatHistogram& b);

// Whether a counter was reset between the two.
bool IsHistogramReset(const FloatHistogram& previous, const FloatHistogram& next);

// A compensated sum of histograms, or their mean.
class HistogramSum {
 public:
  // The sum behind a mean does not overflow.
  explicit HistogramSum(bool is_mean) : is_mean_(is_mean) {}

  void Add(const FloatHistogram& histogram);
  void Merge(HistogramSum other);

  bool empty() const { return count_ == 0; }
  CombineOutcome outcome() const;
  size_t bytes() const { return 2 * MemoryBytes(sum_); }
  // Needs a sum that is neither empty nor incompatible.
  FloatHistogram Result() const;

 private:
  void Include(const FloatHistogram& histogram, double factor);
  void ScaleDown();

  bool is_mean_;
  bool is_scaled_ = false;
  bool saw_reset_ = false;
  bool saw_no_reset_ = false;
  CombineOutcome outcome_;
  double count_ = 0;
  FloatHistogram sum_;
  FloatHistogram error_;  // Has the same buckets as `sum_`.
};

}  // namespace millrace::promql
