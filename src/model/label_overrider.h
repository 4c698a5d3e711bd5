#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "model/labels.h"

namespace millrace::inline model {

// Sets a label on series that may already have a label of that name. As in a Prometheus scrape, the
// existing value moves to exported_NAME, and the prefix repeats until the name is free. This object
// owns those new names, so it must outlive the labels that it has changed.
class LabelOverrider {
 public:
  // Whether Export() could rename the label `name` to `exported`.
  static bool IsExportedName(std::string_view exported, std::string_view name);

  // An existing label with the same value is left as it is. Sorted labels stay sorted.
  void Set(LabelView label, std::vector<LabelView>& labels);
  // Renames the label `name`, if there is one, without setting a new value.
  void Export(std::string_view name, std::vector<LabelView>& labels);

 private:
  std::set<std::string> names_;
};

}  // namespace millrace::inline model
