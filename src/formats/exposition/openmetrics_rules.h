#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "base/status.h"
#include "formats/exposition/exposition_line.h"

namespace millrace::formats {

// What OpenMetrics 1.0 demands beyond the grammar of a line: of types, values, grouping and order.
// Each call returns InvalidArgument with the rule that was broken. It remembers the name of each
// family, and the labels of each metric of the open family.
class OpenMetricsRules {
 public:
  // Also takes # EOF, which closes the last family.
  absl::Status Check(const ExpositionComment& comment);
  absl::Status Check(const ExpositionSample& sample);

 private:
  // The samples of a histogram that share their labels and time.
  struct HistogramPoint {
    std::optional<double> last_bound;
    double last_bucket = 0;
    std::optional<double> count;
    std::optional<double> sum;
    bool has_negative_bound = false;
    bool is_empty = true;
  };

  struct Family {
    std::string name;
    MetricType type = MetricType::kUnknown;
    unsigned described = 0;  // A bit for each kind of comment.
    bool has_unit = false;
    absl::flat_hash_set<std::string> metrics;
    std::string metric;  // The last sample's labels, without le, quantile or the state.
    std::optional<double> time;
    HistogramPoint histogram;
  };

  absl::Status StartFamily(std::string_view name);
  absl::Status ReserveName(std::string name);
  absl::Status CheckValue(std::string_view suffix, LabelsView labels, double value) const;
  absl::Status CheckExemplar(std::string_view suffix, const ExpositionSample& sample);
  absl::Status CheckOrder(std::string_view suffix, const ExpositionSample& sample);
  absl::Status AddToHistogram(std::string_view suffix, LabelsView labels, double value);
  absl::Status CloseHistogram();

  Family family_;
  absl::flat_hash_set<std::string> names_;
  std::vector<LabelView> sorted_;
};

}  // namespace millrace::formats
