#pragma once

#include <set>
#include <string>
#include <vector>

#include "formats/prom_meta.h"
#include "model/labels.h"

namespace millrace {

// Changes to the labels of every series.
struct Relabeling {
  std::set<std::string, std::less<>> dropped;
  LabelMap added;  // Replaces a stored label of the same name, even one that is dropped.

  // The same after a block's external labels, which also replace stored ones.
  Relabeling After(const LabelMap& external) const;
  // Replaces `out`, which borrows from `labels` and from this.
  void Apply(LabelsView labels, std::vector<LabelView>& out) const;
  // Empty if nothing changes. Different changes give different texts.
  std::string Describe() const;

  friend bool operator==(const Relabeling&, const Relabeling&) = default;
};

}  // namespace millrace
