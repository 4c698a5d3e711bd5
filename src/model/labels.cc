#include "model/labels.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "base/text.h"

namespace millrace::inline model {
namespace {

bool IsClassicName(std::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == ':';
  });
}

// Quotes a name for a message, truncated if it is long.
std::string QuoteStart(std::string_view name) { return Quote(name.substr(0, 128)); }

absl::Status CheckLabel(const LabelView& label, const LabelLimits& limits) {
  if (label.name.empty()) return absl::InvalidArgumentError("a label name is empty");
  if (const size_t bytes = label.name.size() + label.value.size(); bytes > limits.max_label_bytes) {
    return absl::InvalidArgumentError(Cat("label ", QuoteStart(label.name), " has ", bytes,
                                          " bytes, over the limit of ", limits.max_label_bytes,
                                          " (--write.max-label-bytes)"));
  }
  if (!IsValidUtf8(label.name) || !IsValidUtf8(label.value)) {
    return absl::InvalidArgumentError(Cat("label ", QuoteStart(label.name), " has invalid UTF-8"));
  }
  return absl::OkStatus();
}

}  // namespace

std::strong_ordering CompareLabels(LabelsView a, LabelsView b) {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end());
}

std::string_view LabelValue(LabelsView labels, std::string_view name) {
  const auto found = std::ranges::find(labels, name, &LabelView::name);
  return found == labels.end() ? std::string_view() : found->value;
}

std::string FormatLabelName(std::string_view name) {
  const bool bare = IsClassicName(name) && name.find(':') == std::string_view::npos;
  return bare ? std::string(name) : Quote(name);
}

std::string FormatLabels(LabelsView labels) {
  const auto metric = std::ranges::find(labels, kMetricNameLabel, &LabelView::name);
  const bool leads = metric != labels.end() && IsClassicName(metric->value);
  std::string inside;
  for (auto label = labels.begin(); label != labels.end(); ++label) {
    if (leads && label == metric) continue;
    inside +=
        Cat(inside.empty() ? "" : ", ", FormatLabelName(label->name), "=", Quote(label->value));
  }
  if (leads && inside.empty()) return std::string(metric->value);
  return Cat(leads ? metric->value : "", "{", inside, "}");
}

void Labels::Assign(LabelsView labels) {
  size_t bytes = 0;
  for (const LabelView& label : labels) bytes += label.name.size() + label.value.size();
  text_.resize(bytes);
  labels_.resize(labels.size());
  char* at = text_.data();
  const auto keep = [&at](std::string_view text) {
    at += text.copy(at, text.size());
    return std::string_view(at - text.size(), text.size());
  };
  for (size_t i = 0; i < labels.size(); ++i)
    labels_[i] = {keep(labels[i].name), keep(labels[i].value)};
}

absl::Status Canonicalize(std::vector<LabelView>& labels, const LabelLimits& limits) {
  std::erase_if(labels,
                [](const LabelView& label) { return label.value.empty() && !label.name.empty(); });
  if (labels.size() > limits.max_labels) {
    return absl::InvalidArgumentError(Cat(labels.size(), " labels are over the limit of ",
                                          limits.max_labels, " (--write.max-labels)"));
  }
  for (const LabelView& label : labels) MR_TRY(CheckLabel(label, limits));
  if (std::ranges::adjacent_find(labels, std::greater_equal(), &LabelView::name) == labels.end()) {
    return absl::OkStatus();
  }
  std::ranges::sort(labels, {}, &LabelView::name);
  const auto twice = std::ranges::adjacent_find(labels, {}, &LabelView::name);
  if (twice == labels.end()) return absl::OkStatus();
  return absl::InvalidArgumentError(Cat("label name ", QuoteStart(twice->name), " is repeated"));
}

absl::Status CanonicalizeSeries(std::vector<LabelView>& labels, const LabelLimits& limits) {
  MR_TRY(Canonicalize(labels, limits));
  if (LabelValue(labels, kMetricNameLabel).empty()) {
    return absl::InvalidArgumentError("there is no metric name (label __name__)");
  }
  return absl::OkStatus();
}

}  // namespace millrace::inline model
