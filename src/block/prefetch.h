#pragma once

// Keeps the round trips of a read few, however many remote blocks and series it has.
//
// Nobody says ahead of time which pages a read needs: that depends on its function, its steps and
// the data. But what it needs of one series, it mostly needs of all. So the first page of a kind
// that is missing makes all blocks of the read fetch that kind, for all selected series, at once:
//
//   round trip   1        2                3                  4
//   block A      its end  rest of index    summaries by day   summaries by hour
//   block B      its end                   summaries by day   summaries by hour
//
// Each block has a share of RemoteFile::prefetch_bytes(), and fetches its next share when it gets
// there. Samples are the exception, since a read of summaries needs them only at a few edges.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/mutex.h"
#include "block/block_reader.h"

namespace millrace::block {

// From the first page of the index to the end of the file.
PageRef IndexRange(const BlockReader& block);
// Fetches a missing page of the index or of timelines, with its neighbours.
absl::Status FetchAround(const BlockReader& block, PageRef page, PageKind kind);
// Fetches the pages that hold these series and their labels, or else the first of those pages.
absl::Status FetchIndexOf(const BlockReader& block, std::span<const uint32_t> series);

// The selections that one read has made of remote blocks. Thread-safe.
class PrefetchGroup {
 public:
  struct Member {
    const BlockReader& block;
    std::span<const uint32_t> series;
    TimeRange range;
  };
  // A page of summaries or of data that an iterator needs, and the cache lacks.
  struct Miss {
    PageRef page;
    PageNeed need;
    size_t index = 0;  // Into the member's series.
    bool is_for_exemplars = false;
    bool has_summaries = false;
    bool is_at_edge = false;  // Summaries serve for most of the series.
  };

  // A member must leave before it ends.
  void Join(const Member& member);
  void Leave(const Member& member);

  absl::Status FetchFor(const Member& member, const Miss& miss);

  // What a read goes through, one series after another.
  enum class Stream : uint8_t { kHourly, kDaily, kData, kDataWithoutSummaries, kExemplars };

 private:
  struct Edge {
    const Member* member;
    Timestamp time;
  };

  uint64_t ShareOf(const Member& member) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status FetchStream(const Member& member, const Miss& miss, Stream stream)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status FetchEdge(const Member& member, const Miss& miss)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Held during a fetch, so that the read's other threads wait for it and do not plan their own.
  Mutex mutex_;
  std::vector<const Member*> members_ ABSL_GUARDED_BY(mutex_);
  uint64_t file_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::array<bool, 5> has_begun_ ABSL_GUARDED_BY(mutex_) = {};  // By stream.
  std::vector<Edge> edges_ ABSL_GUARDED_BY(mutex_);
  // Past this many, it is quicker to fetch all data. Absent until the first edge.
  std::optional<size_t> max_edges_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::block
