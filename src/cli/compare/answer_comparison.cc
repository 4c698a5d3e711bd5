#include "cli/compare/answer_comparison.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>

#include <absl/strings/str_join.h>

#include "base/text.h"
#include "cli/compare/series_comparison.h"

namespace millrace::cli {
namespace {

// As a part of the greater number. Where that has no meaning, it is 0 or infinite.
double RelativeDistance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  if (!std::isfinite(a) || !std::isfinite(b)) return INFINITY;
  const double size = std::max(std::abs(a), std::abs(b));
  return std::abs(a / size - b / size);
}

double RelativeDistance(const AnswerPoint& a, const AnswerPoint& b) {
  if (a.is_number && b.is_number)
    return RelativeDistance(std::strtod(a.text.c_str(), nullptr),
                            std::strtod(b.text.c_str(), nullptr));
  if (a.histogram.size() != b.histogram.size()) return INFINITY;
  if (a.histogram.empty()) return a.text == b.text ? 0 : INFINITY;
  double distance = 0;
  for (size_t i = 0; i < a.histogram.size(); ++i)
    distance = std::max(distance, RelativeDistance(a.histogram[i], b.histogram[i]));
  return distance;
}

// How often something was found, and one case of it.
struct AnswerFinding {
  uint64_t count = 0;
  std::string example;

  template <typename Describe>
  void Add(Describe describe) {
    if (count++ == 0) example = describe();
  }
};

template <typename Item>
using PairOf = std::array<const Item*, 2>;

}  // namespace

std::string CompareAnswers(std::array<QueryAnswer, 2> answers, double tolerance, bool ignores_nan) {
  std::map<std::string, PairOf<AnsweredSeries>> by_name;
  for (const size_t store : {0, 1}) {
    for (AnsweredSeries& series : answers[store].series) {
      std::erase_if(series.points, [&](const AnswerPoint& point) {
        return ignores_nan && point.is_number && point.text == "NaN";
      });
      std::vector<LabelView> labels(series.labels.view().begin(), series.labels.view().end());
      std::ranges::sort(labels);
      if (!series.points.empty()) by_name[FormatLabels(labels)][store] = &series;
    }
  }

  std::array<AnswerFinding, 2> lone_series;
  std::array<AnswerFinding, 2> lone_points;
  AnswerFinding unequal;
  double largest = tolerance;
  for (const auto& entry : by_name) {
    const std::string& name = entry.first;
    const PairOf<AnsweredSeries>& series = entry.second;
    if (series[0] == nullptr || series[1] == nullptr) {
      lone_series[series[0] == nullptr ? 1 : 0].Add([&] { return name; });
      continue;
    }
    std::map<Timestamp, PairOf<AnswerPoint>> by_time;
    for (const size_t store : {0, 1}) {
      for (const AnswerPoint& point : series[store]->points) by_time[point.time][store] = &point;
    }
    for (const auto& step : by_time) {
      const auto place = [&] { return Cat(name, " at ", FormatTime(step.first)); };
      const auto [a, b] = step.second;
      if (a == nullptr || b == nullptr) {
        lone_points[a == nullptr ? 1 : 0].Add(place);
        continue;
      }
      const double distance = RelativeDistance(*a, *b);
      unequal.count += distance > tolerance ? 1 : 0;
      if (distance <= largest) continue;
      largest = distance;
      unequal.example = Cat(place(), ": ", a->text, " and ", b->text);
    }
  }

  std::vector<std::string> phrases;
  for (const size_t store : {0, 1}) {
    for (const auto& [finding, what] :
         {std::pair(&lone_series[store], " series"), std::pair(&lone_points[store], " points")}) {
      if (finding->count == 0) continue;
      phrases.push_back(Cat(finding->count, what, " only in the ", kStoreNames[store], ", such as ",
                            finding->example));
    }
  }
  if (unequal.count > 0) {
    phrases.push_back(Cat(unequal.count, " points unequal",
                          std::isinf(largest) ? "" : Cat(" by up to ", largest, " of their value"),
                          ", as in ", unequal.example));
  }
  return absl::StrJoin(phrases, "; ");
}

}  // namespace millrace::cli
