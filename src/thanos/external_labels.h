#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/label_overrider.h"
#include "model/labels.h"
#include "model/matcher.h"

namespace millrace::thanos {

// The external label that a node announces while it is resyncing. No series shows it.
inline constexpr std::string_view kResyncingLabel = "__millrace_refilling__";

// Adds name=value to a node's external labels. The value may be in quotes, as Thanos wants it.
absl::Status AddExternalLabel(std::string_view text, Labels& labels);

// How stored labels look to one request: the node's external labels are added, stored ones of their
// names become exported_NAME, and then the request's replica labels are left out. That goes for an
// equal value too, or replicas would show one series in different ways. Borrows both arguments. For
// one thread.
class ExternalLabelView {
 public:
  ExternalLabelView(LabelsView external, std::span<const std::string> replica_labels);

  // The external labels that are shown.
  LabelsView added() const { return added_; }
  // The names under which no stored value is shown, sorted.
  std::span<const std::string_view> hidden() const { return hidden_; }
  bool Hides(std::string_view name) const;

  bool IsExternal(std::string_view name) const { return !LabelValue(external_, name).empty(); }
  // Whether a stored label may be shown under this name in place of its own.
  bool IsExported(std::string_view name) const;

  struct SplitSelector {
    Selector stored;    // For the store to apply.
    Selector exported;  // For Matches().
  };
  // Takes out the matchers of external labels. Returns none if one of those fails.
  std::optional<SplitSelector> Split(const Selector& selector) const;
  bool Matches(const Selector& exported, LabelsView stored) const;

  // Replaces `out`, which borrows from `stored` and from this.
  void Show(LabelsView stored, std::vector<LabelView>& out) const;

 private:
  // Valid until the next call.
  LabelsView Renamed(LabelsView stored) const;

  LabelsView external_;
  std::vector<LabelView> added_;
  std::vector<std::string_view> hidden_;
  mutable LabelOverrider overrider_;
  mutable std::vector<LabelView> renamed_;
};

}  // namespace millrace::thanos
