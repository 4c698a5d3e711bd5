#include "query_cache/answer_store.h"

namespace millrace::query_cache {

AnswerStore::AnswerPtr AnswerStore::Find(std::string_view key, TimeRange steps) {
  const MutexLock lock(mutex_);
  auto best = slots_.end();
  int64_t best_ms = 0;
  for (auto [next, end] = by_key_.equal_range(key); next != end; ++next) {
    const TimeRange shared = next->second->answer->steps.Intersect(steps);
    if (shared.empty() || shared.max - shared.min < best_ms) continue;
    best = next->second;
    best_ms = shared.max - shared.min;
  }
  if (best == slots_.end()) return nullptr;
  slots_.splice(slots_.begin(), slots_, best);
  return best->answer;
}

bool AnswerStore::Add(AnswerPtr answer) {
  constexpr size_t kMaxRangesOfKey = 4;
  const size_t added = answer->bytes();
  if (added > max_bytes_ / 4) return false;
  const std::string_view key = answer->key;
  Slots evicted;
  const MutexLock lock(mutex_);
  if (by_key_.count(key) == kMaxRangesOfKey)
    Evict(*by_key_.lower_bound(key)->second->answer, evicted);
  while (bytes_ + added > max_bytes_) Evict(*slots_.back().answer, evicted);
  slots_.push_front({std::move(answer), added});
  by_key_.emplace(key, slots_.begin());
  bytes_ += added;
  return true;
}

void AnswerStore::Remove(const CachedAnswer& answer) {
  Slots evicted;
  const MutexLock lock(mutex_);
  Evict(answer, evicted);
}

void AnswerStore::Evict(const CachedAnswer& answer, Slots& evicted) {
  for (auto [next, end] = by_key_.equal_range(answer.key); next != end; ++next) {
    if (next->second->answer.get() != &answer) continue;
    bytes_ -= next->second->bytes;
    evicted.splice(evicted.end(), slots_, next->second);
    by_key_.erase(next);
    return;
  }
}

}  // namespace millrace::query_cache
