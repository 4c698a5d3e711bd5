#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "formats/tsdb/prom_meta.h"
#include "model/label_overrider.h"
#include "model/labels.h"

namespace millrace::formats {

// The changes to the labels of every series that a user asks for.
struct Relabeling {
  std::set<std::string, std::less<>> dropped;
  LabelMap added;  // Only where the label is absent or dropped.

  // Empty if nothing changes. Different changes give different texts.
  std::string Describe() const;

  friend bool operator==(const Relabeling&, const Relabeling&) = default;
};

// Gives the series of a block its external labels, and then applies a Relabeling. An external label
// wins over a stored one, as in Thanos, and a differing stored value is kept as exported_NAME.
class Relabeler {
 public:
  explicit Relabeler(Relabeling relabeling = {}, LabelMap external = {});

  // Replaces `out`, which borrows from `stored` and from this.
  void Apply(LabelsView stored, std::vector<LabelView>& out);

  // Whether any series may gain or lose a label.
  bool changes_labels() const { return relabeling_ != Relabeling() || !external_.empty(); }
  // If the changes make two series equal, this is true of at least one of them.
  bool MayJoin(LabelsView stored) const;
  // What sets the series apart before the changes. Whoever drops a replica label or an external
  // label asks for a join, so those are not part of it.
  std::string Origin(LabelsView stored) const;

 private:
  Relabeling relabeling_;
  LabelMap external_;  // Without the dropped ones.
  LabelOverrider overrider_;
  std::vector<LabelView> with_external_;
};

// Detects series that a Relabeler would merge. For example, adding cluster=eu merges `up` with
// up{cluster="eu"}, and so does dropping `cluster`.
class JoinCheck {
 public:
  // Both return FailedPrecondition if another series that was remembered gets the same labels.
  absl::Status Remember(Relabeler& relabeler, LabelsView stored) {
    return Visit(relabeler, stored, /*remember=*/true);
  }
  absl::Status Check(Relabeler& relabeler, LabelsView stored) {
    return Visit(relabeler, stored, /*remember=*/false);
  }

  bool empty() const { return origins_.empty(); }
  size_t size() const { return origins_.size(); }
  bool has_found_join() const { return has_found_join_; }

 private:
  absl::Status Visit(Relabeler& relabeler, LabelsView stored, bool remember);

  // From the fingerprint of the resulting labels to that of the Origin().
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> origins_;
  std::vector<LabelView> labels_;
  bool has_found_join_ = false;
};

}  // namespace millrace::formats
