#include "arrow/convert/value_table.h"

#include <algorithm>

#include <absl/hash/hash.h>

namespace millrace::arrow {

void HashIndex::Grow() {
  // Small tables grow fourfold, since rehashing costs more than their memory.
  const bool is_small = slots_.size() < (1 << 16);
  Buffer<Slot> grown;
  grown.assign(std::max<size_t>(slots_.size() * (is_small ? 4 : 2), 64), {});
  const size_t mask = grown.size() - 1;
  for (const Slot& slot : slots_) {
    if (slot.item == 0) continue;
    size_t at = slot.hash & mask;
    while (grown[at].item != 0) at = (at + 1) & mask;
    grown[at] = slot;
  }
  slots_.swap(grown);
  // Small tables also have a lower load factor, since each extra probe is a mispredicted branch.
  max_items_ = slots_.size() / (is_small ? 4 : 2);
}

KeyedHash::KeyedHash(HashBits bits)
    : key_{absl::Hash<int>()(1), absl::Hash<int>()(2)}, mask_(static_cast<uint32_t>(bits)) {}

void ValueTable::Add(std::string_view value) {
  text_.append(value);
  starts_.push_back(text_.size());
}

std::vector<uint32_t> ValueTable::Ranks() const {
  std::vector<uint32_t> ranks(size() + 1);
  if (size() == 0) return ranks;
  std::string_view shared = (*this)[1];
  for (ValueCode code = 2; code <= size(); ++code) {
    shared = {shared.begin(), std::ranges::mismatch(shared, (*this)[code]).in1};
  }
  // The eight bytes after the common prefix decide most comparisons.
  struct Entry {
    uint64_t head;
    ValueCode code;
  };
  Buffer<Entry> entries;
  entries.reserve(size());
  for (ValueCode code = 1; code <= size(); ++code) {
    const std::string_view rest = (*this)[code].substr(shared.size(), 8);
    uint64_t head = 0;
    for (size_t i = 0; i < rest.size(); ++i) {
      head |= uint64_t{static_cast<uint8_t>(rest[i])} << (56 - 8 * i);
    }
    entries.push_back({head, code});
  }
  std::stable_sort(entries.begin(), entries.end(), [this](const Entry& a, const Entry& b) {
    return a.head != b.head ? a.head < b.head : (*this)[a.code] < (*this)[b.code];
  });
  for (size_t place = 0; place < entries.size(); ++place) ranks[entries[place].code] = place + 1;
  return ranks;
}

void ValueTable::Clear() {
  text_.clear();
  starts_.assign(2, 0);
  index_.Clear();
}

}  // namespace millrace::arrow
