#include "answer_check.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include "base/text.h"
#include "promql/histogram/histogram_arithmetic.h"
#include "promql/parser/go_text.h"

namespace millrace {
namespace {

using Points = std::map<Timestamp, ScriptValue>;
using Answer = std::vector<std::pair<Labels, Points>>;

bool AreClose(double a, double b) {
  constexpr double kTolerance = 1e-6;
  if (a == b || (std::isnan(a) && std::isnan(b))) return true;
  const double size = std::min(std::abs(a) + std::abs(b), std::numeric_limits<double>::max());
  return std::abs(a - b) < kTolerance * size;
}

bool HistogramsAreClose(promql::FloatHistogram a, promql::FloatHistogram b) {
  promql::DropEmptyBuckets(a);
  promql::DropEmptyBuckets(b);
  const auto close = [](promql::IndexedCount x, promql::IndexedCount y) {
    return x.index == y.index && AreClose(x.count, y.count);
  };
  return a.schema == b.schema && a.zero_threshold == b.zero_threshold &&
         a.custom_bounds == b.custom_bounds && AreClose(a.count, b.count) &&
         AreClose(a.sum, b.sum) && AreClose(a.zero_count, b.zero_count) &&
         std::ranges::equal(a.positive, b.positive, close) &&
         std::ranges::equal(a.negative, b.negative, close);
}

bool PointsAgree(const Points::value_type& expected, const Points::value_type& actual) {
  const ScriptValue& a = expected.second;
  const ScriptValue& b = actual.second;
  if (expected.first != actual.first || a.histogram.has_value() != b.histogram.has_value()) {
    return false;
  }
  if (!a.histogram) return AreClose(a.number, b.number);
  return HistogramsAreClose(*a.histogram, *b.histogram) &&
         (!a.names_hint || a.histogram->reset_hint == b.histogram->reset_hint);
}

std::string FormatAnswer(const Answer& answer) {
  std::string text;
  for (const auto& [labels, points] : answer) {
    text += Cat("\n  ", FormatLabels(labels.view()));
    for (const auto& [time, value] : points) {
      text += Cat(" ", time, "=",
                  value.histogram ? Cat(promql::FormatHistogram(*value.histogram), " hint ",
                                        static_cast<int>(value.histogram->reset_hint))
                                  : promql::GoGeneralFloat(value.number));
    }
  }
  return text;
}

// A vector or a scalar is expected at `time`.
Answer ExpectedAnswer(const EvalCommand& eval, Timestamp time) {
  Answer answer;
  for (const ScriptSeries& series : eval.series) {
    Points points;
    Timestamp at = eval.type == promql::ValueType::kMatrix ? eval.steps.start : time;
    for (const ScriptValue& value : series.values) {
      if (!value.is_gap) points[at] = value;
      at += eval.steps.step_ms;
    }
    std::erase_if(answer, [&](const auto& earlier) { return earlier.first == series.labels; });
    answer.emplace_back(series.labels, std::move(points));
  }
  return answer;
}

Answer ActualAnswer(const promql::QueryResult& result, TimeRange range) {
  Answer answer;
  for (const promql::ResultSeries& series : result.series) {
    Points points;
    for (size_t i = 0; i < series.times.size(); ++i)
      points[series.times[i]].number = series.values[i];
    for (size_t i = 0; i < series.histograms.size(); ++i) {
      points[series.histogram_times[i]].histogram = series.histograms[i];
    }
    std::erase_if(points, [range](const auto& point) { return !range.Contains(point.first); });
    if (!points.empty()) answer.emplace_back(series.labels, std::move(points));
  }
  return answer;
}

void SortByLabels(Answer& answer) { std::ranges::sort(answer, {}, &Answer::value_type::first); }

std::string CompareAnswers(const Answer& expected, const Answer& actual) {
  const bool agree = std::ranges::equal(expected, actual, [](const auto& a, const auto& b) {
    return a.first == b.first && std::ranges::equal(a.second, b.second, PointsAgree);
  });
  return agree ? "" : Cat("expected", FormatAnswer(expected), "\ngot", FormatAnswer(actual));
}

std::string CheckTexts(const ExpectedTexts& expected, const std::vector<std::string>& texts) {
  bool agree = !expected.none || texts.empty();
  std::vector<bool> is_expected(texts.size(), expected.patterns.empty());
  for (const std::string& pattern : expected.patterns) {
    const RE2 regex(pattern);
    bool is_found = false;
    for (size_t i = 0; i < texts.size(); ++i) {
      if (RE2::PartialMatch(texts[i], regex)) is_expected[i] = is_found = true;
    }
    agree &= is_found;
  }
  if (agree && std::find(is_expected.begin(), is_expected.end(), false) == is_expected.end())
    return "";
  return Cat("expected messages like [", absl::StrJoin(expected.patterns, "; "), "], got [",
             absl::StrJoin(texts, "; "), "]");
}

}  // namespace

std::string CheckAnswer(const EvalCommand& eval, Timestamp time,
                        const absl::StatusOr<promql::QueryResult>& answer) {
  if (!answer.ok()) {
    if (eval.error.patterns.empty()) return answer.status().ToString();
    return CheckTexts(eval.error, {std::string(answer.status().message())});
  }
  if (!eval.error.patterns.empty()) return "expected an error";
  std::string texts =
      CheckTexts(eval.warnings, answer->warnings) + CheckTexts(eval.infos, answer->infos);
  if (!texts.empty()) return texts;
  // A script writes an empty matrix as it writes an empty vector.
  const bool both_are_empty = eval.type == promql::ValueType::kVector && eval.series.empty() &&
                              answer->type == promql::ValueType::kMatrix && answer->series.empty();
  if (answer->type != eval.type && !both_are_empty)
    return Cat("got a ", promql::NameOf(answer->type));
  if (answer->text != eval.text) return Cat("got ", Quote(answer->text));

  Answer expected = ExpectedAnswer(eval, time);
  Answer actual = ActualAnswer(*answer, {});
  if (!eval.is_ordered) SortByLabels(expected);
  if (!eval.is_ordered && eval.type != promql::ValueType::kMatrix) SortByLabels(actual);
  return CompareAnswers(expected, actual);
}

std::string CheckStepOfRange(const EvalCommand& eval, Timestamp time,
                             const promql::QueryResult& answer) {
  Answer expected = ExpectedAnswer(eval, time);
  SortByLabels(expected);
  return CompareAnswers(expected, ActualAnswer(answer, {time, time}));
}

}  // namespace millrace
