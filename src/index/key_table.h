#pragma once

#include <span>

#include "base/fingerprint.h"
#include "base/reserved_array.h"
#include "index/id_table.h"
#include "model/series_id.h"

namespace millrace::index {

// Maps the fingerprint of a series' labels, as a client encoded them, to the series' id. Const
// calls may run concurrently.
class KeyTable {
 public:
  // Sets each of `ids` to its key's series or to kNoSeries, and returns the number of those misses.
  size_t Find(std::span<const Fingerprint> keys, std::span<SeriesId> ids) const;
  SeriesId Find(const Fingerprint& key) const;
  void Prefetch(const Fingerprint& key) const { table_.Prefetch(key.low); }

  // `key` must be new.
  void Add(const Fingerprint& key, SeriesId id);
  void Clear();

  size_t bytes() const { return table_.bytes() + keys_.bytes() + series_.bytes(); }

 private:
  SeriesId SeriesOf(uint32_t entry) const {
    return entry < series_.size() ? series_[entry] ^ entry : entry;
  }
  uint32_t FindEntry(const Fingerprint& key) const;
  uint32_t FindScattered(std::span<const Fingerprint> keys, SeriesId* ids, size_t& misses) const;

  IdTable table_;
  // Entries, in the order in which the keys first came.
  ReservedArray<Fingerprint> keys_;
  // Each entry's series, XOR the entry's number. May be shorter, and is empty until a series has a
  // second key, or one from a replay has its first.
  ReservedArray<SeriesId> series_;
};

}  // namespace millrace::index
