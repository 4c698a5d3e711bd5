#pragma once

// Lets a reader see a head as it was at one moment, while writes go on.
//
// A series' stream only grows, so an old copy of its 32-byte state is an old version of the whole
// series. While snapshots exist, the writer copies a page of states before it first changes one. It
// copies only for the newest snapshot, so its work does not grow with the number of readers.
//
//   snapshot A    write to page 3    snapshot B    writes to pages 3 and 7
//   A: {3}                           B: {3, 7}
//
// A reader takes a page from its own snapshot, else from the next one that has it, else from the
// live states: here A takes page 7 from B. A snapshot that ends leaves its pages to the one before.

#include <array>
#include <atomic>
#include <list>
#include <memory>
#include <span>

#include <absl/container/flat_hash_map.h>

#include "head/lanes.h"
#include "head/sample_stream.h"
#include "model/series_id.h"

namespace millrace::head {

// The SampleStore's lock guards it. Under that, SaveStates() may run for several lanes at once.
class SampleSnapshots {
 public:
  static constexpr SeriesId kPageSeries = 16;
  using Page = std::array<SeriesState, kPageSeries>;
  using Pages = absl::flat_hash_map<uint32_t, std::unique_ptr<Page>>;

  struct Entry {
    SeriesId series_count = 0;  // Later series did not exist yet.
    std::array<Pages, kLanes> pages;
  };
  using Handle = std::list<Entry>::iterator;

  bool empty() const { return entries_.empty(); }
  // Needs no lock.
  size_t bytes() const { return pages_ * sizeof(Page); }

  Handle Take(SeriesId series_count);
  // Returns what is left of it, for the caller to free outside the lock.
  Entry Release(Handle snapshot);

  // Call it before the series change, and only if there is a snapshot.
  void SaveStates(std::span<const SeriesId> series, std::span<const SeriesState> live);

  SeriesState StateAt(Handle snapshot, SeriesId series, const SeriesState& live) const;

 private:
  std::list<Entry> entries_;  // Oldest first.
  std::atomic<size_t> pages_ = 0;
};

}  // namespace millrace::head
