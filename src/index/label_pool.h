#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/array_image.h"
#include "base/buffer.h"
#include "base/mutex.h"
#include "base/reserved_array.h"
#include "base/rw_lock.h"
#include "index/id_table.h"
#include "model/labels.h"
#include "model/series_id.h"

namespace millrace::index {

using NameId = uint32_t;
using LabelId = uint32_t;  // A name with one of its values.

inline constexpr uint32_t kNoSymbol = IdTable::kAbsent;

// Stores each distinct label once, with its postings: the series that have it. It only grows. One
// thread at a time may change it, and const calls may run concurrently with that. Views stay valid
// as long as the pool exists.
class LabelPool {
 public:
  LabelId Intern(const LabelView& label);
  // Series must be added in increasing order of id.
  void AddPosting(LabelId label, SeriesId series);

  // Both return kNoSymbol for what is absent.
  NameId FindName(std::string_view name) const;
  LabelId Find(NameId name, std::string_view value) const;
  // For a caller who knows that the pool is not being changed.
  LabelId FindWithoutLock(const LabelView& label) const;

  // Names with a lower id are fully written, and safe to read.
  NameId name_count() const {
    const MutexLock lock(tables_mutex_);
    return names_.size();
  }

  NameId name_of(LabelId label) const { return labels_[label].name; }
  std::string_view value_of(LabelId label) const {
    const Label& entry = labels_[label];
    return Text({uint64_t{entry.value_offset_high} << 32 | entry.value_offset, entry.value_size});
  }
  LabelView view(LabelId label) const {
    return {Text(names_[name_of(label)].text), value_of(label)};
  }

  // The labels with one name form a linked list, newest first, that ends in kNoSymbol.
  LabelId newest_label(NameId name) const { return names_[name].newest_label; }
  LabelId older_label(LabelId label) const { return labels_[label].older_of_name; }
  uint32_t value_count(NameId name) const { return names_[name].value_count; }

  uint32_t series_count(LabelId label) const { return labels_[label].series_count; }
  // Needs a series_count() above 0.
  SeriesId first_series(LabelId label) const { return labels_[label].first_series; }
  void AppendPostings(LabelId label, Buffer<SeriesId>& out) const;

  // Greater than every label id that the caller has seen.
  size_t size() const { return labels_.size(); }
  // Takes no lock: it reads only the sizes of arrays, which are atomic.
  size_t bytes() const ABSL_NO_THREAD_SAFETY_ANALYSIS;

  // As in SeriesIndex.
  void Capture(ImageCapture& image, RwLock& writers) const;
  void Restore(ImageReader& image);

 private:
  struct Extent {
    uint64_t offset;
    uint64_t size;
  };
  struct Name {
    Extent text;
    std::atomic<LabelId> newest_label;
    std::atomic<uint32_t> value_count;
  };
  // Postings after the first are varints of differences, in a chain of growing slices of
  // `postings_`. A zero byte and an offset lead to the next slice. Offsets of slices count
  // units of eight bytes.
  struct Label {
    NameId name;
    uint32_t value_offset;
    uint32_t value_size;
    LabelId older_of_name;
    std::atomic<uint32_t> series_count;  // Publishes the postings.
    SeriesId first_series;
    SeriesId last_series;
    uint32_t first_slice;
    uint32_t slice_end;
    uint16_t room;  // The unused bytes of the last slice.
    uint16_t value_offset_high;
  };

  std::string_view Text(Extent extent) const { return {&text_[extent.offset], extent.size}; }
  Extent KeepText(std::string_view text);
  void RebuildTables();
  // Readers must hold `tables_mutex_`. The writer need not, since only it changes the tables, and
  // the analysis cannot express that.
  NameId ProbeName(std::string_view name) const ABSL_NO_THREAD_SAFETY_ANALYSIS;
  LabelId ProbeLabel(NameId name, std::string_view value) const ABSL_NO_THREAD_SAFETY_ANALYSIS;

  ReservedArray<char> text_;
  ReservedArray<Name> names_;
  ReservedArray<Label> labels_;
  ReservedArray<char> postings_;

  // The writer takes it to change the tables, and readers to probe them. No other lock is taken
  // while it is held.
  mutable Mutex tables_mutex_;
  IdTable name_table_ ABSL_GUARDED_BY(tables_mutex_);
  IdTable label_table_ ABSL_GUARDED_BY(tables_mutex_);
};

}  // namespace millrace::index
