#include "arrow/convert/value_table.h"

#include <algorithm>
#include <array>
#include <numeric>

#include <absl/hash/hash.h>

namespace millrace::arrow {

namespace {

// The eight bytes after the values' common prefix, which decide most comparisons.
struct ValueHead {
  uint64_t bytes;
  ValueCode code;
};

// A counting sort by each byte that is not the same in all, from the last to the first.
void SortByBytes(Buffer<ValueHead>& heads) {
  constexpr size_t kFew = 48;
  if (heads.size() <= kFew) {
    std::ranges::sort(heads, {}, &ValueHead::bytes);
    return;
  }
  uint64_t differences = 0;
  for (const ValueHead& head : heads) differences |= head.bytes ^ heads[0].bytes;
  Buffer<ValueHead> sorted;
  sorted.resize(heads.size());
  for (int shift = 0; shift < 64; shift += 8) {
    if ((differences >> shift & 0xff) == 0) continue;
    std::array<uint32_t, 256> starts = {};
    for (const ValueHead& head : heads) ++starts[head.bytes >> shift & 0xff];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), uint32_t{0});
    ValueHead* const out = sorted.data();
    for (const ValueHead& head : heads) out[starts[head.bytes >> shift & 0xff]++] = head;
    heads.swap(sorted);
  }
}

}  // namespace

void HashIndex::Reserve(size_t items) {
  if (items <= max_items_) return;
  size_t size = slots_.size();
  while (items > max_items_) {
    // Small tables grow fourfold, since rehashing costs more than their memory. The smallest also
    // have a lower load factor, since each extra probe is a mispredicted branch.
    size = std::max<size_t>(size * (size < (1 << 16) ? 4 : 2), 64);
    max_items_ = size / (size <= 4096 ? 4 : 2);
  }
  Buffer<Slot> grown;
  grown.assign(size, {});
  const size_t mask = grown.size() - 1;
  for (const Slot& slot : slots_) {
    if (slot.item == 0) continue;
    size_t at = slot.hash & mask;
    while (grown[at].item != 0) at = (at + 1) & mask;
    grown[at] = slot;
  }
  slots_.swap(grown);
}

KeyedHash::KeyedHash(HashBits bits)
    : key_{absl::Hash<int>()(1), absl::Hash<int>()(2)}, mask_(static_cast<uint32_t>(bits)) {}

void ValueTable::Reserve(size_t values) {
  index_.Reserve(values + 1);
  starts_.reserve(values + 2);
}

void ValueTable::Add(std::string_view value) {
  text_.append(value);
  starts_.push_back(text_.size());
}

std::vector<uint32_t> ValueTable::Ranks() const {
  std::vector<uint32_t> ranks(size() + 1);
  if (size() == 0) return ranks;
  std::string_view shared = (*this)[1];
  for (ValueCode code = 2; code <= size(); ++code) {
    const std::string_view value = (*this)[code];
    if (!SameText(shared, value.substr(0, shared.size())))
      shared = {shared.begin(), std::ranges::mismatch(shared, value).in1};
  }
  Buffer<ValueHead> heads;
  heads.resize(size());
  for (ValueCode code = 1; code <= size(); ++code) {
    const std::string_view rest = (*this)[code].substr(shared.size(), 8);
    uint64_t bytes = 0;
    if (!rest.empty() && text_.end() - rest.data() >= 8) {
      bytes = Load<uint64_t>(rest.data()) & UINT64_MAX >> (64 - 8 * rest.size());
    } else {
      rest.copy(reinterpret_cast<char*>(&bytes), rest.size());
    }
    heads[code - 1] = {__builtin_bswap64(bytes), code};
  }
  SortByBytes(heads);
  for (ValueHead* tied = heads.begin(); tied != heads.end();) {
    ValueHead* end = tied + 1;
    while (end != heads.end() && end->bytes == tied->bytes) ++end;
    if (end - tied > 1)
      std::ranges::sort(tied, end, {},
                        [this](const ValueHead& head) { return (*this)[head.code]; });
    tied = end;
  }
  for (size_t place = 0; place < heads.size(); ++place) ranks[heads[place].code] = place + 1;
  return ranks;
}

void ValueTable::Clear() {
  text_.clear();
  starts_.assign(2, 0);
  index_.Clear();
}

}  // namespace millrace::arrow
