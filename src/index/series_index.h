#pragma once

#include <array>
#include <atomic>
#include <span>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/bytes.h"
#include "base/reserved_array.h"
#include "index/id_table.h"
#include "index/label_pool.h"
#include "model/labels.h"
#include "model/series_id.h"

namespace millrace::index {

// The index of one head: the labels of each series, and the series of each label. It only grows.
// One thread at a time may change it. Const calls may run concurrently, and block the writer only
// briefly.
class SeriesIndex {
 public:
  SeriesIndex() { list_ends_.Extend(); }

  // Returns the series with these canonical labels, which is added if it is new.
  SeriesId Intern(LabelsView labels);

  // Intern() for many series, so that their cache misses overlap.
  class Staged {
   public:
    // The ids are from mutable_labels(), in the order of their names.
    void Add(std::span<const LabelId> labels);

   private:
    friend SeriesIndex;
    struct Entry {
      uint64_t hash;
      size_t list_end;
    };
    Buffer<Entry> entries_;
    ByteBuffer lists_;
  };
  LabelPool& mutable_labels() { return labels_; }
  // Calls found(id) for each, in the order of staging, and empties `staged`.
  void InternStaged(Staged& staged, absl::FunctionRef<void(SeriesId)> found);

  // Frees what only Intern() needs, which may not be called again.
  void Seal() { series_table_.Clear(); }

  // Series with a lower id are fully written, and safe to read.
  SeriesId size() const { return size_; }
  const LabelPool& labels() const { return labels_; }

  // The series' label ids as varints, in the order of their names.
  std::string_view label_list(SeriesId series) const {
    size_t start = list_ends_[series];
    for (const std::atomic<SeriesId>& wrap : list_wraps_) {
      if (series <= wrap.load(std::memory_order_relaxed) - 1) [[likely]]
        break;
      start += size_t{1} << 32;
    }
    return {&lists_[start], list_ends_[series + 1] - list_ends_[series]};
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

  // The caller holds `writers`, the lock under which the index is changed. Both must outlive
  // `image`.
  void Capture(ImageCapture& image, RwLock& writers) const;
  // For an empty index.
  void Restore(ImageReader& image);

 private:
  SeriesId InternList(std::string_view list, uint64_t hash);

  LabelPool labels_;
  ReservedArray<char> lists_;
  ReservedArray<uint32_t> list_ends_;  // The low 32 bits.
  // The first series whose lists start past 4 GiB, past 8 GiB and so on, and then zeros.
  std::array<std::atomic<SeriesId>, 8> list_wraps_ = {};
  std::atomic<SeriesId> size_ = 0;

  IdTable series_table_;  // After Restore(), it is filled when it is first needed.
};

}  // namespace millrace::index
