#pragma once

// Finds the series of a set that become equal when some labels are dropped or changed.

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/read.h"

namespace millrace::storage {

// Gives a label's new value, which is a part of its old one. An empty value drops the label.
using LabelRewrite = std::function<std::string_view(const LabelView&)>;

// Replaces `out`, which then borrows from `labels`.
void RewriteLabels(LabelsView labels, const LabelRewrite& rewrite, std::vector<LabelView>& out);

// A set's series, grouped by their rewritten labels and in the order of those. Keeps no labels.
class SeriesGroups {
 public:
  static absl::StatusOr<SeriesGroups> Build(const SeriesSet& list, const LabelRewrite& rewrite,
                                            const ReadContext& context);

  size_t size() const { return starts_.size() - 1; }
  // Ascending indexes into the set. Never empty.
  std::span<const size_t> operator[](size_t group) const {
    return std::span(members_).subspan(starts_[group], starts_[group + 1] - starts_[group]);
  }

 private:
  explicit SeriesGroups(MemoryBudget* memory) : reservation_(memory) {}

  std::vector<size_t> members_;
  std::vector<size_t> starts_;  // Ends with the count of members.
  MemoryReservation reservation_;
};

// Whether a series of the set has a label with one of these names. Reads no labels if the set
// knows that it has none.
absl::StatusOr<bool> HasAnyLabel(const SeriesSet& list, std::span<const std::string> names,
                                 const ReadContext& context);

}  // namespace millrace::storage
