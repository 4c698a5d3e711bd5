#pragma once

#include <compare>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace millrace::inline model {

inline constexpr std::string_view kMetricNameLabel = "__name__";

// Borrows its text from whatever it was read from.
struct LabelView {
  std::string_view name;
  std::string_view value;

  friend auto operator<=>(const LabelView&, const LabelView&) = default;
};

// A series' labels are canonical: sorted by name, no name twice, and no name or value empty.
using LabelsView = std::span<const LabelView>;

// The order of series everywhere: bytewise by name, then value, then the next label.
std::strong_ordering CompareLabels(LabelsView a, LabelsView b);

// Empty if the label is absent.
std::string_view LabelValue(LabelsView labels, std::string_view name);

// The name, in quotes where PromQL needs them.
std::string FormatLabelName(std::string_view name);

// As in up{job="api"}, escaped, for messages and tests.
std::string FormatLabels(LabelsView labels);

// Owns a copy of some labels. Moving it keeps views valid.
class Labels {
 public:
  Labels() = default;
  explicit Labels(LabelsView labels) { Assign(labels); }
  Labels(const Labels& other) : Labels(other.view()) {}
  Labels(Labels&&) = default;
  Labels& operator=(const Labels& other) { return *this = Labels(other); }
  Labels& operator=(Labels&&) = default;

  // Reuses the memory. `labels` must not be a view of this object.
  void Assign(LabelsView labels);

  LabelsView view() const& { return labels_; }
  void view() const&& = delete;  // The view would dangle.

  friend bool operator==(const Labels& a, const Labels& b) { return a.labels_ == b.labels_; }
  friend std::strong_ordering operator<=>(const Labels& a, const Labels& b) {
    return CompareLabels(a.labels_, b.labels_);
  }

 private:
  std::vector<char> text_;
  std::vector<LabelView> labels_;
};

struct LabelLimits {
  size_t max_labels = 256;            // --write.max-labels
  size_t max_label_bytes = 64 << 10;  // --write.max-label-bytes: a name and its value together.
};

// Makes `labels` canonical, or returns InvalidArgument with the rule that they break.
absl::Status Canonicalize(std::vector<LabelView>& labels, const LabelLimits& limits);

// The same for the labels of a series, which also need a metric name.
absl::Status CanonicalizeSeries(std::vector<LabelView>& labels, const LabelLimits& limits);

}  // namespace millrace::inline model
