#include "thanos/external_labels.h"

#include <algorithm>

#include "base/text.h"
#include "thanos/tenant_writer.h"

namespace millrace::thanos {

absl::Status AddExternalLabel(std::string_view text, Labels& labels) {
  const size_t equals = std::min(text.find('='), text.size());
  LabelView added = {text.substr(0, equals), text.substr(std::min(equals + 1, text.size()))};
  if (added.value.size() >= 2 && added.value.starts_with('"') && added.value.ends_with('"'))
    added.value = added.value.substr(1, added.value.size() - 2);
  if (added.name.empty() || added.value.empty())
    return absl::InvalidArgumentError(Cat(Quote(text), " is not name=value"));
  if (added.name == kMetricNameLabel || added.name == kTenantLabel ||
      added.name == kResyncingLabel) {
    return absl::InvalidArgumentError(
        Cat(added.name, " cannot be an external label: it would mix different series"));
  }
  std::vector<LabelView> all(labels.view().begin(), labels.view().end());
  all.push_back(added);
  MR_TRY(Canonicalize(all, {}));
  labels = Labels(all);
  return absl::OkStatus();
}

ExternalLabelView::ExternalLabelView(LabelsView external,
                                     std::span<const std::string> replica_labels)
    : external_(external), hidden_(replica_labels.begin(), replica_labels.end()) {
  for (const LabelView& label : external) {
    if (std::ranges::find(replica_labels, label.name) != replica_labels.end()) continue;
    added_.push_back(label);
    hidden_.push_back(label.name);
  }
  std::ranges::sort(hidden_);
}

bool ExternalLabelView::Hides(std::string_view name) const {
  return std::ranges::binary_search(hidden_, name);
}

bool ExternalLabelView::IsExported(std::string_view name) const {
  return !IsExternal(name) && std::ranges::any_of(external_, [&](const LabelView& label) {
    return LabelOverrider::IsExportedName(name, label.name);
  });
}

std::optional<ExternalLabelView::SplitSelector> ExternalLabelView::Split(
    const Selector& selector) const {
  SplitSelector split;
  for (const Matcher& matcher : selector) {
    const std::string_view value = LabelValue(external_, matcher.name());
    if (value.empty()) {
      (IsExported(matcher.name()) ? split.exported : split.stored).push_back(matcher);
    } else if (!matcher.Matches(value)) {
      return std::nullopt;
    }
  }
  return split;
}

bool ExternalLabelView::Matches(const Selector& exported, LabelsView stored) const {
  return std::ranges::all_of(exported, [&](const Matcher& matcher) {
    return matcher.Matches(LabelValue(Renamed(stored), matcher.name()));
  });
}

LabelsView ExternalLabelView::Renamed(LabelsView stored) const {
  const auto is_external = [this](const LabelView& label) { return IsExternal(label.name); };
  if (std::ranges::none_of(stored, is_external)) return stored;
  renamed_.assign(stored.begin(), stored.end());
  // An exported name may be external too.
  while (std::ranges::any_of(renamed_, is_external)) {
    for (const LabelView& label : external_) overrider_.Export(label.name, renamed_);
  }
  return renamed_;
}

void ExternalLabelView::Show(LabelsView stored, std::vector<LabelView>& out) const {
  out.clear();
  auto next_added = added_.begin();
  for (const LabelView& label : Renamed(stored)) {
    if (Hides(label.name)) continue;
    while (next_added != added_.end() && next_added->name < label.name)
      out.push_back(*next_added++);
    out.push_back(label);
  }
  out.insert(out.end(), next_added, added_.end());
}

}  // namespace millrace::thanos
