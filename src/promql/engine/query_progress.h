#pragma once

#include <atomic>
#include <cstdint>

#include "base/atomic_max.h"
#include "base/memory_budget.h"

namespace millrace::promql {

// What a running query has cost so far. Thread-safe.
class QueryProgress {
 public:
  void AddSamples(uint64_t count) { samples_ += count; }
  void AddSummarized(uint64_t count) { summarized_ += count; }
  // Samples the query's budget, which may be null. The peak is the highest value sampled.
  void NoteMemory(const MemoryBudget* budget) {
    if (budget != nullptr) RaiseTo(peak_bytes_, budget->used());
  }

  uint64_t samples() const { return samples_; }  // Decoded from the storage.
  // The samples that summaries stood in for.
  uint64_t summarized() const { return summarized_; }
  uint64_t peak_bytes() const { return peak_bytes_; }

 private:
  std::atomic<uint64_t> samples_ = 0;
  std::atomic<uint64_t> summarized_ = 0;
  std::atomic<uint64_t> peak_bytes_ = 0;
};

}  // namespace millrace::promql
