#include "formats/relabeling.h"

#include <algorithm>

#include "base/text.h"

namespace millrace {

Relabeling Relabeling::After(const LabelMap& external) const {
  Relabeling all = *this;
  for (const auto& [name, value] : external) {
    if (!dropped.contains(name)) all.added.emplace(name, value);
  }
  return all;
}

void Relabeling::Apply(LabelsView labels, std::vector<LabelView>& out) const {
  out.clear();
  for (const LabelView& label : labels) {
    if (!dropped.contains(label.name) && !added.contains(label.name)) out.push_back(label);
  }
  for (const auto& [name, value] : added) out.push_back({name, value});
  if (!added.empty()) std::ranges::sort(out);
}

std::string Relabeling::Describe() const {
  std::string text;
  for (const std::string& name : dropped) text += Cat(" -", Quote(name));
  for (const auto& [name, value] : added) text += Cat(" +", Quote(name), Quote(value));
  return text;
}

}  // namespace millrace
