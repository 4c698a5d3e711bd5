#pragma once

#include <memory>

#include "db/read/read_view.h"
#include "peers/store/series_data.h"
#include "peers/store/write_times.h"

namespace millrace::peers {

// What Db::Pin() and Db::PinWithExpired() return.
inline std::shared_ptr<const db::ReadView> AsView(
    std::shared_ptr<const storage::Queryable> pinned) {
  return std::static_pointer_cast<const db::ReadView>(std::move(pinned));
}

// One state of the samples, and of the records of when they were written.
struct PinnedStore {
  std::shared_ptr<const db::ReadView> samples;
  std::shared_ptr<const db::ReadView> records;
  int64_t now_ms = 0;
};

// Reads series with their write times, in label order. For one thread.
class SeriesScan {
 public:
  static absl::StatusOr<SeriesScan> Open(const PinnedStore& store,
                                         std::span<const Matcher> selector, TimeRange range,
                                         const storage::ReadContext& context);

  size_t size() const { return samples_.list->size(); }
  // The index of the first series that does not sort before `labels`. They must rise from call to
  // call. Seek() must follow.
  absl::StatusOr<size_t> Find(LabelsView labels);

  absl::Status Seek(size_t index) { return samples_.iter->Seek(index); }
  LabelsView labels() const { return samples_.iter->labels(); }

  // Replaces `out` with what the series has inside `read`, and takes its weight off `room`. Returns
  // false if that ran out first, and `out` is then complete up to its last sample. Once after each
  // Seek().
  absl::StatusOr<bool> Read(TimeRange read, size_t& room, SeriesData& out);

  // The records of a series, stored or not. The labels of this and of Read() must not fall. Valid
  // until the next call of either.
  absl::StatusOr<const SeriesWriteTimes*> WriteTimesOf(LabelsView labels);

 private:
  struct Cursor {
    std::unique_ptr<storage::SeriesSet> list;
    std::unique_ptr<storage::SeriesIterator> iter;
    size_t passed = 0;
  };

  Cursor samples_;
  Cursor records_;
  int64_t now_ms_ = 0;
  SeriesWriteTimes times_;
  std::vector<Exemplar> exemplars_;
};

}  // namespace millrace::peers
