#include "promql/engine/label_sets.h"

#include <algorithm>

namespace millrace::promql {
namespace {

void AppendSized(std::string_view text, std::string& key) {
  constexpr size_t kLong = 255;
  key += static_cast<char>(std::min(text.size(), kLong));
  if (text.size() >= kLong) {
    for (const int shift : {0, 8, 16}) key += static_cast<char>(text.size() >> shift);
  }
  key += text;
}

void AppendToKey(const LabelView& label, std::string& key) {
  AppendSized(label.name, key);
  AppendSized(label.value, key);
}

}  // namespace

LabelFilter::LabelFilter(std::vector<std::string> names, bool only)
    : names_(std::move(names)), only_(only) {
  std::ranges::sort(names_);
  for (const std::string& name : names_) name_sizes_ |= SizeBit(name);
}

LabelFilter LabelFilter::Grouping(std::vector<std::string> names, bool only) {
  if (!only) names.emplace_back(kMetricNameLabel);
  return {std::move(names), only};
}

bool LabelFilter::IsListed(std::string_view name) const {
  // A test for equality mostly ends at the sizes, so a short list is quicker to scan.
  constexpr size_t kShortList = 8;
  return names_.size() <= kShortList ? std::find(names_.begin(), names_.end(), name) != names_.end()
                                     : std::binary_search(names_.begin(), names_.end(), name);
}

std::vector<LabelView> LabelFilter::Apply(LabelsView labels) const {
  std::vector<LabelView> kept;
  kept.reserve(labels.size());
  std::ranges::copy_if(labels, std::back_inserter(kept),
                       [this](const LabelView& label) { return Keeps(label.name); });
  return kept;
}

void LabelFilter::MakeKey(LabelsView labels, std::string& key) const {
  key.clear();
  for (const LabelView& label : labels) {
    if (Keeps(label.name)) AppendToKey(label, key);
  }
}

size_t KeyBytes(LabelsView labels) {
  size_t bytes = 0;
  for (const LabelView& label : labels) bytes += 2 + label.name.size() + label.value.size();
  return bytes;
}

std::string LabelsKey(LabelsView labels) {
  std::string key;
  key.reserve(KeyBytes(labels));
  for (const LabelView& label : labels) AppendToKey(label, key);
  return key;
}

void SetLabel(std::vector<LabelView>& labels, std::string_view name, std::string_view value) {
  auto at = std::ranges::lower_bound(labels, name, {}, &LabelView::name);
  if (at != labels.end() && at->name == name) at = labels.erase(at);
  if (!value.empty()) labels.insert(at, {name, value});
}

size_t LabelsBytes(LabelsView labels) {
  constexpr size_t kBytesOfTwoHeapBlocks = 32;
  size_t bytes = sizeof(Labels) + kBytesOfTwoHeapBlocks + labels.size_bytes();
  for (const LabelView& label : labels) bytes += label.name.size() + label.value.size();
  return bytes;
}

}  // namespace millrace::promql
