#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "block/chunk_format.h"
#include "block/page.h"
#include "model/time.h"

namespace millrace::block {

// Stores the times of chunks. Times that come a second time become a timeline, to which later
// chunks refer if they have all of it or a part. Its memory is bounded: what it forgets costs
// space in the file, and nothing else.
class TimelineWriter {
 public:
  // `pages` must outlive the writer.
  explicit TimelineWriter(PageWriter& pages);

  // Appends the times, or a reference, to a chunk. `times` rise strictly.
  absl::StatusOr<TimesForm> Put(std::span<const Timestamp> times, ByteBuffer& chunk);
  absl::StatusOr<PageTable> Finish() { return stream_.Finish(); }

  // The memory of what it remembers.
  size_t table_bytes() const;

 private:
  static constexpr uint32_t kNoTimeline = UINT32_MAX;

  // A timeline that is kept to look for its parts. It is in a chain for each of its two ends.
  struct Timeline {
    uint64_t address;
    TimeRange range;
    uint32_t bytes_offset;
    uint32_t count;
    uint32_t next_with_min;
    uint32_t next_with_max;
  };

  // Returns the address of a timeline that has all of `times`, and leaves where in `positions_`.
  std::optional<uint64_t> FindSuperset(std::span<const Timestamp> times);
  bool Locate(const Timeline& timeline, std::span<const Timestamp> times);
  absl::StatusOr<uint64_t> AddTimeline(std::span<const Timestamp> times);
  void EvictIfFull();

  PageTableWriter stream_;
  // By fingerprint: the address of the timeline, or a mark for times that have come once.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> seen_;
  uint64_t evictions_ = 0;
  std::vector<Timeline> kept_;
  ByteBuffer kept_bytes_;
  absl::flat_hash_map<Timestamp, uint32_t> kept_by_min_;
  absl::flat_hash_map<Timestamp, uint32_t> kept_by_max_;
  Buffer<int64_t> positions_;
};

}  // namespace millrace::block
