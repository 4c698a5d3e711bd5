#include "index/key_table.h"

namespace millrace::index {

uint32_t KeyTable::FindEntry(const Fingerprint& key) const {
  return table_.Find(key.low, [&](uint32_t entry) { return keys_[entry] == key; });
}

SeriesId KeyTable::Find(const Fingerprint& key) const {
  const uint32_t entry = FindEntry(key);
  return entry == IdTable::kAbsent ? kNoSeries : SeriesOf(entry);
}

// Works in stages, so that the cache misses of all the keys overlap. Returns the last one's entry.
uint32_t KeyTable::FindScattered(std::span<const Fingerprint> keys, SeriesId* ids,
                                 size_t& misses) const {
  for (const Fingerprint& key : keys) Prefetch(key);
  for (const Fingerprint& key : keys) {
    table_.Find(key.low, [&](uint32_t likely) {
      __builtin_prefetch(&keys_[likely]);
      if (likely < series_.size()) __builtin_prefetch(&series_[likely]);
      return true;
    });
  }
  uint32_t entry = IdTable::kAbsent;
  for (const Fingerprint& key : keys) {
    entry = FindEntry(key);
    misses += entry == IdTable::kAbsent ? 1 : 0;
    *ids++ = entry == IdTable::kAbsent ? kNoSeries : SeriesOf(entry);
  }
  return entry;
}

// A client sends its series in the same order at each scrape, so a key is nearly always the entry
// after that of the previous key. Trying that entry first needs no hash probe, and reads memory
// sequentially.
size_t KeyTable::Find(std::span<const Fingerprint> keys, std::span<SeriesId> ids) const {
  constexpr size_t kMaxInFlight = 32;
  const size_t entries = keys_.size();
  size_t misses = 0;
  size_t in_flight = 1;  // Doubles for as long as the guess fails.
  uint32_t guess = 0;
  for (size_t i = 0; i < keys.size();) {
    if (guess < entries && keys_[guess] == keys[i]) {
      ids[i++] = SeriesOf(guess++);
      in_flight = 1;
      continue;
    }
    const size_t count = std::min(in_flight, keys.size() - i);
    guess = FindScattered(keys.subspan(i, count), &ids[i], misses) + 1;
    i += count;
    in_flight = std::min(2 * in_flight, kMaxInFlight);
  }
  return misses;
}

void KeyTable::Add(const Fingerprint& key, SeriesId id) {
  const uint32_t added = keys_.Extend();
  keys_[added] = key;
  if (id != added) {
    series_.GrowTo(keys_.size());
    series_[added] = id ^ added;
  }
  table_.Add(key.low, [this](uint32_t entry) { return keys_[entry].low; });
}

void KeyTable::Clear() {
  table_.Clear();
  keys_.Reset();
  series_.Reset();
}

}  // namespace millrace::index
