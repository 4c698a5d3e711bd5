#pragma once

// Keys and edits of label sets.

#include <string>
#include <string_view>
#include <vector>

#include "model/labels.h"

namespace millrace::promql {

// The metric's name, type and unit, which are dropped once a function changes its values.
inline bool IsMetadataLabel(std::string_view name) {
  return name == kMetricNameLabel || name == "__type__" || name == "__unit__";
}

// The labels that decide the group of a series, or what it matches.
class LabelFilter {
 public:
  static LabelFilter Only(std::vector<std::string> names) { return {std::move(names), true}; }
  static LabelFilter AllBut(std::vector<std::string> names) { return {std::move(names), false}; }
  // As by() and on(); or, without `only`, as without() and ignoring(), which drop the name too.
  static LabelFilter Grouping(std::vector<std::string> names, bool only);

  bool Keeps(std::string_view name) const {
    return ((name_sizes_ & SizeBit(name)) != 0 && IsListed(name)) == only_;
  }
  std::vector<LabelView> Apply(LabelsView labels) const;
  // Replaces `key` with bytes that are equal exactly where Apply() gives equal labels.
  void MakeKey(LabelsView labels, std::string& key) const;

 private:
  LabelFilter(std::vector<std::string> names, bool only);

  static uint64_t SizeBit(std::string_view name) { return uint64_t{1} << name.size() % 64; }
  bool IsListed(std::string_view name) const;

  std::vector<std::string> names_;  // Sorted.
  uint64_t name_sizes_ = 0;         // The SizeBit() of each, which rules out most other names.
  bool only_;
};

// Bytes that are equal exactly for equal labels, and that Prometheus hashes in limit_ratio.
std::string LabelsKey(LabelsView labels);
// Roughly the size of LabelsKey(labels).
size_t KeyBytes(LabelsView labels);

// Keeps `labels` canonical. An empty value removes the label.
void SetLabel(std::vector<LabelView>& labels, std::string_view name, std::string_view value);

size_t LabelsBytes(LabelsView labels);

inline std::string_view MetricName(LabelsView labels) {
  return LabelValue(labels, kMetricNameLabel);
}

}  // namespace millrace::promql
