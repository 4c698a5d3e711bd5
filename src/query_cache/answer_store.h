#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <string_view>

#include "base/mutex.h"
#include "query_cache/cached_answer.h"

namespace millrace::query_cache {

// Holds answers up to a size, and evicts the least recently used. It does not know whether they are
// still valid. Thread-safe.
class AnswerStore {
 public:
  using AnswerPtr = std::shared_ptr<const CachedAnswer>;

  explicit AnswerStore(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Of the answers with this key, the one that overlaps `steps` most. May be null.
  AnswerPtr Find(std::string_view key, TimeRange steps);
  // Returns false for an answer that would push out too many others.
  bool Add(AnswerPtr answer);
  // Does nothing if it has been evicted.
  void Remove(const CachedAnswer& answer);

  size_t bytes() const { return bytes_; }

 private:
  struct Slot {
    AnswerPtr answer;
    size_t bytes;
  };
  using Slots = std::list<Slot>;

  // Moves the slot to `evicted`, which the caller frees after it has unlocked.
  void Evict(const CachedAnswer& answer, Slots& evicted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t max_bytes_;
  std::atomic<size_t> bytes_ = 0;
  Mutex mutex_;
  Slots slots_ ABSL_GUARDED_BY(mutex_);  // The most recently used is first.
  // Equal keys are in the order in which they were added.
  std::multimap<std::string_view, Slots::iterator> by_key_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::query_cache
