#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/mutex.h"
#include "block/chunk_format.h"
#include "block/page_queue.h"
#include "model/time.h"

namespace millrace::block {

// Describes the times of a chunk.
struct ChunkTimes {
  // `times` are strictly increasing.
  static ChunkTimes Of(std::span<const Timestamp> times);

  bool is_timeline() const { return timeline != UINT64_MAX; }

  TimeRange range;
  size_t count = 0;
  uint64_t key_low = 0;  // A fingerprint.
  uint64_t key_high = 0;
  uint64_t timeline = UINT64_MAX;  // Its address, if TimelineWriter::Find() has found one.
};

// Writes the timestamps of chunks, and shares them where it can. When the same timestamps appear a
// second time, they are stored as a timeline, and later chunks refer to all or part of it:
//
//   first chunk    10 20 30 40 50 60   kOwn: stores its own column
//   second chunk   10 20 30 40 50 60   kTimeline: the timeline is written now
//   third chunk          30 40 50 60   kSlice: from position 2, 4 timestamps
//   fourth chunk   10 20    40    60   kSubset: positions 0, 1, 3 and 5
//
// Its memory is bounded. Evicting an entry only makes the file larger.
class TimelineWriter {
 public:
  // `pages` must outlive the writer.
  explicit TimelineWriter(PageQueue& pages);

  // If these times are a timeline already, notes that in `times`. Other threads may call this while
  // the writer is in use.
  void Find(ChunkTimes& times) const;
  // Appends the times, or a reference, to a chunk. `column` is from PutTimes(), and is not needed
  // if Find() has found a timeline.
  TimesForm Put(const ChunkTimes& times, std::string_view column, ByteBuffer& chunk);
  // Queues the last pages.
  void Finish();
  const PageTable& table() const { return stream_.table(); }

  // The memory of its lookup tables.
  size_t table_bytes() const;

 private:
  static constexpr uint32_t kNoTimeline = UINT32_MAX;

  // A timeline that is kept in memory so that slices and subsets of it can be found. It is in two
  // linked lists: of timelines with the same first timestamp, and with the same last one.
  struct Timeline {
    uint64_t address;
    TimeRange range;
    uint32_t bytes_offset;
    uint32_t count;
    uint32_t next_with_min;
    uint32_t next_with_max;
  };

  TimesForm PutUnknown(const ChunkTimes& times, std::string_view column, ByteBuffer& chunk);
  // Returns the address of a timeline that has all of `times`, and sets `positions_` to their
  // indexes in it.
  std::optional<uint64_t> FindSuperset(const ChunkTimes& times, std::string_view column);
  bool Locate(const Timeline& timeline, std::string_view column);
  uint64_t AddTimeline(const ChunkTimes& times, std::string_view column);
  void WriteWaiting();
  void EvictIfFull() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  PageTableWriter stream_;
  // Timelines wait here, so that their pages lie together and a remote read gets them in one range.
  ByteBuffer waiting_;
  std::vector<uint32_t> waiting_sizes_;
  mutable Mutex mutex_;
  // By fingerprint: the address of the timeline, or a mark for times that have come once.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> seen_ ABSL_GUARDED_BY(mutex_);
  uint64_t evictions_ = 0;
  // By fingerprint: the timeline and the first position of recent slices, which saves a search.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, std::pair<uint64_t, uint64_t>> slices_;
  std::vector<Timeline> kept_;
  ByteBuffer kept_bytes_;
  absl::flat_hash_map<Timestamp, uint32_t> kept_by_min_;
  absl::flat_hash_map<Timestamp, uint32_t> kept_by_max_;
  Buffer<int64_t> positions_;
};

}  // namespace millrace::block
