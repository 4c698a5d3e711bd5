#include "promql/engine/annotations.h"

#include <algorithm>

#include <absl/strings/str_format.h>

#include "base/text.h"
#include "base/time_text.h"
#include "promql/parser/go_text.h"

namespace millrace::promql {
namespace {

// Bounds the memory of a query over very many metric names. The first by name are kept.
constexpr size_t kMaxSubjects = 10'000;

// In the order of Annotation. %s stands for the subject, and %q for the subject in quotes.
constexpr std::string_view kAnnotationTexts[] = {
    R"(bucket label "le" is missing or has a malformed value of %s)",
    "conflicting counter resets during histogram %s",
    "incompatible bucket layout encountered for binary operator %s",
    "quantile value should be between 0 and 1, got %s",
    "ratio value should be between -1 and 1, got %s",
    "vector contains a mix of classic and native histograms%s",
    "encountered a mix of histograms and floats for aggregation%s",
    "encountered a mix of histograms and floats for metric name %q",
    ("vector contains a mix of histograms with exponential and custom buckets schemas for metric "
     "name %q"),
    "this native histogram metric is not a counter: %q",
    "this native histogram metric is not a gauge: %q",
    "sort is ineffective for range queries since results are always ordered by labels%s",
    "sample has start time that overlaps with previous sample timestamp for metric %q",
    "mismatched custom buckets were reconciled during %s",
    ("input to histogram_quantile needed to be fixed for monotonicity (see "
     "https://prometheus.io/docs/prometheus/latest/querying/functions/#histogram_quantile)%s"),
    "input to histogram_fraction has NaN observations, which are excluded from all fractions%s",
    "ignored histogram in %s aggregation",
    "ignored histograms in a range containing both floats and histograms for metric name %q",
    "incompatible sample types encountered for binary operator %s",
    "metric might not be a counter, name does not end in _total/_sum/_count/_bucket: %q",
    (R"(metric might not be a counter, __type__ label is not set to "counter" or "histogram", )"
     "got %s"),
    "input to histogram_quantile has NaN observations, result is NaN%s",
    "input to histogram_quantile has NaN observations, result is skewed higher%s",
};
static_assert(std::size(kAnnotationTexts) ==
              static_cast<size_t>(Annotation::kQuantileIsSkewed) + 1);

std::string FormatAnnotation(Annotation kind, const std::string& subject) {
  std::string text(kAnnotationTexts[static_cast<size_t>(kind)]);
  const size_t mark = text.find('%');
  return text.replace(mark, 2, text[mark + 1] == 'q' ? GoQuote(subject) : subject);
}

std::string DescribeFix(const MonotonicityFix& fix, uint64_t samples) {
  const auto whole_seconds = [](Timestamp time) {
    return FormatTimeAs("%E4Y-%m-%dT%H:%M:%SZ", time / 1000 * 1000);
  };
  return Cat(", from buckets ", GoGeneralFloat(fix.lowest_bound), " to ",
             GoGeneralFloat(fix.highest_bound), ", with a max diff of ",
             absl::StrFormat("%.2g", fix.largest_drop), ", over ", samples, " samples from ",
             whole_seconds(fix.times.min), " to ", whole_seconds(fix.times.max));
}

}  // namespace

std::string ForMetric(std::string_view name) {
  return name.empty() ? "" : Cat(" for metric name ", GoQuote(name));
}

void MonotonicityFix::Merge(const MonotonicityFix& other) {
  lowest_bound = std::min(lowest_bound, other.lowest_bound);
  highest_bound = std::max(highest_bound, other.highest_bound);
  largest_drop = std::max(largest_drop, other.largest_drop);
  times.Extend(other.times);
}

void Annotations::Add(Annotation kind, TextRange where, std::string_view subject,
                      const MonotonicityFix& fix) {
  Include(kind, subject, {where.begin, 1, fix});
}

void Annotations::CheckQuantile(double quantile, TextRange where) {
  if (quantile >= 0 && quantile <= 1) return;
  Add(Annotation::kInvalidQuantile, where, GoGeneralFloat(quantile));
}

bool Annotations::Report(CombineOutcome outcome, std::string_view operation,
                         std::string_view metric, TextRange where) {
  if (outcome.incompatible) {
    Add(Annotation::kMixedSchemas, where, metric);
  } else if (outcome.bounds_reconciled) {
    Add(Annotation::kBoundsReconciled, where, operation);
  }
  return !outcome.incompatible;
}

void Annotations::Merge(const Annotations& other) {
  for (const auto& [kind, subjects] : other.found_) {
    for (const auto& [subject, occurrences] : subjects) Include(kind, subject, occurrences);
  }
}

void Annotations::Include(Annotation kind, std::string_view subject, const Occurrences& more) {
  auto& subjects = found_[kind];
  auto entry = subjects.find(subject);
  if (entry == subjects.end()) entry = subjects.emplace(subject, Occurrences()).first;
  entry->second.position = std::max(entry->second.position, more.position);
  entry->second.count += more.count;
  entry->second.fix.Merge(more.fix);
  if (subjects.size() > kMaxSubjects) subjects.erase(std::prev(subjects.end()));
}

void Annotations::Format(std::string_view query, std::vector<std::string>& warnings,
                         std::vector<std::string>& infos) const {
  for (const auto& [kind, subjects] : found_) {
    const bool is_info = kind >= Annotation::kBoundsReconciled;
    for (const auto& [subject, found] : subjects) {
      std::string text =
          Cat(is_info ? "PromQL info: " : "PromQL warning: ", FormatAnnotation(kind, subject));
      if (kind == Annotation::kForcedMonotonicity) text += DescribeFix(found.fix, found.count);
      if (kind == Annotation::kStartTimeOverlap && found.count > 1) {
        text += Cat(" (", found.count, " occurrences)");
      }
      (is_info ? infos : warnings)
          .push_back(Cat(text, " (", LineAndColumn(query, found.position), ")"));
    }
  }
}

}  // namespace millrace::promql
