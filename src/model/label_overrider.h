#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "model/labels.h"

namespace millrace::inline model {

// Sets a label on series that may have their own of that name, and keeps the own value as a scrape
// does: under exported_NAME, with the prefix repeated until the name is free. It owns those names,
// so it must outlive the labels that it has changed.
class LabelOverrider {
 public:
  // Whether an own label `name` could be kept as `exported`.
  static bool IsExportedName(std::string_view exported, std::string_view name);

  // An own label with the same value stays as it is. Sorted labels stay sorted.
  void Set(LabelView label, std::vector<LabelView>& labels);
  // The first half of that: renames the label `name`, if there is one.
  void Export(std::string_view name, std::vector<LabelView>& labels);

 private:
  std::set<std::string> names_;
};

}  // namespace millrace::inline model
