#include "model/label_overrider.h"

#include <algorithm>

namespace millrace::inline model {
namespace {

constexpr std::string_view kExportedPrefix = "exported_";

// Replaces a label of that name with an empty value, since that counts as absent.
void InsertLabelInOrder(LabelView label, std::vector<LabelView>& labels) {
  std::erase(labels, LabelView{label.name, ""});
  const auto follows = [&](const LabelView& other) { return other.name > label.name; };
  labels.insert(std::ranges::find_if(labels, follows), label);
}

}  // namespace

bool LabelOverrider::IsExportedName(std::string_view exported, std::string_view name) {
  while (exported.starts_with(kExportedPrefix)) {
    exported.remove_prefix(kExportedPrefix.size());
    if (exported == name) return true;
  }
  return false;
}

void LabelOverrider::Set(LabelView label, std::vector<LabelView>& labels) {
  const std::string_view own = LabelValue(labels, label.name);
  if (own == label.value) return;
  if (!own.empty()) Export(label.name, labels);
  InsertLabelInOrder(label, labels);
}

void LabelOverrider::Export(std::string_view name, std::vector<LabelView>& labels) {
  const auto own = std::ranges::find(labels, name, &LabelView::name);
  if (own == labels.end()) return;
  const std::string_view value = own->value;
  labels.erase(own);
  std::string exported(name);
  do {
    exported.insert(0, kExportedPrefix);
  } while (!LabelValue(labels, exported).empty());
  InsertLabelInOrder({*names_.insert(exported).first, value}, labels);
}

}  // namespace millrace::inline model
