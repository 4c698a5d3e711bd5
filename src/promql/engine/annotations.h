#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/time.h"
#include "promql/histogram/histogram_arithmetic.h"
#include "promql/parser/ast.h"

namespace millrace::promql {

// The warnings and infos, whose texts are Prometheus's. Each text includes a subject, which is a
// metric name unless the comment gives another.
enum class Annotation : uint8_t {
  kBadBucketLabel,         // The quoted label value, then ForMetric().
  kConflictingResets,      // "addition", "subtraction" or "aggregation"
  kIncompatibleLayout,     // The operator.
  kInvalidQuantile,        // The number.
  kInvalidRatio,           // "2, capping to 1"
  kMixedClassicAndNative,  // ForMetric()
  kMixedInAggregation,     // None.
  kMixedFloatsAndHistograms,
  kMixedSchemas,
  kNotCounterHistogram,
  kNotGaugeHistogram,
  kSortInRangeQuery,  // None.
  kStartTimeOverlap,
  // The rest are infos.
  kBoundsReconciled,      // As kConflictingResets.
  kForcedMonotonicity,    // ForMetric()
  kFractionLeavesOutNan,  // ForMetric()
  kIgnoredInAggregation,  // The aggregator.
  kIgnoredInMixedRange,
  kIncompatibleTypes,  // `"+": float + histogram`
  kNotCounterByName,
  kNotCounterByType,  // The quoted type, ": " and the quoted name.
  kQuantileIsNan,     // ForMetric()
  kQuantileIsSkewed,  // ForMetric()
};

// ` for metric name "up"`, or nothing for no name.
std::string ForMetric(std::string_view name);

// The extent of what histogram_quantile had to repair.
struct MonotonicityFix {
  double lowest_bound = std::numeric_limits<double>::infinity();
  double highest_bound = -std::numeric_limits<double>::infinity();
  double largest_drop = 0;
  TimeRange times = TimeRange::Empty();

  bool empty() const { return largest_drop == 0; }
  void Merge(const MonotonicityFix& other);
};

// Collects a query's warnings and infos. The result does not depend on the order of the calls.
class Annotations {
 public:
  void Add(Annotation kind, TextRange where, std::string_view subject = {},
           const MonotonicityFix& fix = {});
  // Warns unless `quantile` is from 0 to 1.
  void CheckQuantile(double quantile, TextRange where);
  // Reports mixed schemas and reconciled bounds. Returns whether there is a result.
  bool Report(CombineOutcome outcome, std::string_view operation, std::string_view metric,
              TextRange where);
  void Merge(const Annotations& other);

  // Whether the text of one tells how often it occurred.
  bool HasCounts() const {
    return found_.contains(Annotation::kForcedMonotonicity) ||
           found_.contains(Annotation::kStartTimeOverlap);
  }
  void Format(std::string_view query, std::vector<std::string>& warnings,
              std::vector<std::string>& infos) const;

 private:
  struct Occurrences {
    uint32_t position = 0;  // The last in the query.
    uint64_t count = 0;
    MonotonicityFix fix;
  };
  void Include(Annotation kind, std::string_view subject, const Occurrences& more);

  std::map<Annotation, std::map<std::string, Occurrences, std::less<>>> found_;
};

}  // namespace millrace::promql
