#include "head/times_cache.h"

#include <algorithm>

namespace millrace::head {

std::atomic<TimesCache::Entry*>& TimesCache::SlotOf(Table& table, TickId first) {
  for (size_t slot = first * 0x9e3779b1U >> (32 - kSlotBits);; slot = (slot + 1) % table.size()) {
    const Entry* const entry = table[slot];
    if (entry == nullptr || entry->first == first) return table[slot];
  }
}

const Timestamp* TimesCache::Find(TickId first, size_t count) const {
  Table* const table = table_;
  if (table == nullptr) return nullptr;
  // A slot that was empty may have gone to another tick since.
  const Entry* const entry = SlotOf(*table, first);
  const bool has_all = entry != nullptr && entry->first == first && entry->size >= count;
  return has_all ? entry->times.get() : nullptr;
}

const Timestamp* TimesCache::Add(TickId first, std::span<const Timestamp> times, size_t max_bytes) {
  const MutexLock lock(mutex_);
  if (owned_table_ == nullptr) {
    if (sizeof(Table) > max_bytes) return nullptr;
    owned_table_ = std::make_unique<Table>();
    table_ = owned_table_.get();
    bytes_ += sizeof(Table);
  }
  std::atomic<Entry*>& slot = SlotOf(*owned_table_, first);
  Entry* entry = slot;
  if (entry == nullptr || entry->capacity < times.size()) {
    const size_t capacity = 2 * times.size();
    const size_t bytes = sizeof(Entry) + capacity * sizeof(Timestamp);
    const size_t slots = used_slots_ + (entry == nullptr ? 1 : 0);
    if (bytes_ + bytes > max_bytes || 2 * slots > owned_table_->size()) return nullptr;
    bytes_ += bytes;
    used_slots_ = slots;
    slot = entry = &entries_.emplace_back(first, capacity);
  }
  if (const size_t known = entry->size; known < times.size()) {
    std::ranges::copy(times.subspan(known), &entry->times[known]);
    entry->size = times.size();
  }
  return entry->times.get();
}

}  // namespace millrace::head
