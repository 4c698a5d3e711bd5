#pragma once

#include <atomic>
#include <span>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/reserved_array.h"
#include "index/id_table.h"
#include "index/label_pool.h"
#include "model/labels.h"
#include "model/series_id.h"

namespace millrace {

// The series of one head: the labels of each, and the series of each label. It only grows. One
// thread at a time changes it; const calls may run beside that, and never make it wait for long.
class SeriesIndex {
 public:
  SeriesIndex() { list_ends_.Extend(); }

  // Returns the series with these canonical labels, which is added if it is new.
  SeriesId Intern(LabelsView labels);

  // The same in two steps, for labels that many series share.
  LabelId InternLabel(const LabelView& label) { return labels_.Intern(label); }
  SeriesId InternSeries(std::span<const LabelId> labels);

  // Frees what only Intern() needs, which may not be called again.
  void Seal() { series_table_.Clear(); }

  // The ids below it are complete.
  SeriesId size() const { return size_; }
  const LabelPool& labels() const { return labels_; }

  // The series' label ids as varints, in the order of their names.
  std::string_view label_list(SeriesId series) const {
    return {&lists_[list_ends_[series]], list_ends_[series + 1] - list_ends_[series]};
  }
  template <typename Visit>
  void ForEachLabel(SeriesId series, Visit visit) const {
    const std::string_view list = label_list(series);
    for (const char* at = list.begin(); at != list.end();) {
      visit(static_cast<LabelId>(LoadTrustedVarint(at)));
    }
  }
  // Replaces `out` with views that live as long as the index.
  void ReadLabels(SeriesId series, std::vector<LabelView>& out) const;

  size_t bytes() const {
    return labels_.bytes() + lists_.bytes() + list_ends_.bytes() + series_table_.bytes();
  }

 private:
  LabelPool labels_;
  ReservedArray<char> lists_;
  ReservedArray<uint32_t> list_ends_;
  std::atomic<SeriesId> size_ = 0;

  IdTable series_table_;
  std::vector<LabelId> previous_labels_;
  std::vector<LabelId> current_labels_;
  ByteBuffer list_;
};

}  // namespace millrace
