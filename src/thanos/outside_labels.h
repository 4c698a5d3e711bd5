#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/labels.h"
#include "model/matcher.h"

namespace millrace {

// Adds name=value to a node's external labels. The value may be in quotes, as Thanos wants it.
absl::Status AddExternalLabel(std::string_view text, Labels& labels);

// How stored labels look to one request: the node's external labels are added, in place of stored
// ones of their names, and then the request's replica labels are left out. Borrows both.
class OutsideLabels {
 public:
  OutsideLabels(LabelsView external, std::span<const std::string> replica_labels);

  // The external labels that are shown.
  LabelsView added() const { return added_; }
  // The names whose stored values are not shown, sorted.
  std::span<const std::string_view> hidden() const { return hidden_; }
  bool Hides(std::string_view name) const;

  // The matchers that are left for the stored labels; none if an external label fails one.
  std::optional<Selector> ForStore(const Selector& selector) const;

  // Replaces `out`, which borrows from `stored`.
  void Show(LabelsView stored, std::vector<LabelView>& out) const;

 private:
  LabelsView external_;
  std::vector<LabelView> added_;
  std::vector<std::string_view> hidden_;
};

}  // namespace millrace
