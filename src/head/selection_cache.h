#pragma once

#include <atomic>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "base/buffer.h"
#include "base/mutex.h"
#include "index/series_index.h"
#include "storage/read.h"

namespace millrace::head {

// The series that each recent selector matches in one index, in label order. An index only grows,
// so an entry is never wrong: it may only lack the newest series, which are then searched and
// merged in. Times, deletes and pinned states are applied to the result, and never cached.
// Thread-safe.
class SelectionCache {
 public:
  // Drops some series, and keeps the order of the others.
  using Narrow = absl::FunctionRef<void(Buffer<SeriesId>&)>;

  // As index::FindSeries() and then index::SortByLabels(). Keeps bytes() within `max_bytes`.
  absl::StatusOr<Buffer<SeriesId>> Select(const index::SeriesIndex& index,
                                          std::span<const Matcher> selector, Narrow narrow,
                                          size_t max_bytes, const storage::ReadContext& context);

  size_t bytes() const { return bytes_; }
  // The calls of Select() that had to search the index.
  uint64_t searches() const { return searches_; }

 private:
  struct Entry;

  std::shared_ptr<Entry> Find(std::string_view key) const;
  void Store(std::shared_ptr<Entry> entry, size_t max_bytes);
  void Remove(const Entry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  absl::flat_hash_map<absl::string_view, std::shared_ptr<Entry>> by_key_ ABSL_GUARDED_BY(mutex_);
  std::vector<Entry*> entries_ ABSL_GUARDED_BY(mutex_);
  std::minstd_rand random_ ABSL_GUARDED_BY(mutex_);
  std::atomic<size_t> bytes_ = 0;
  std::atomic<uint64_t> searches_ = 0;
};

}  // namespace millrace::head
