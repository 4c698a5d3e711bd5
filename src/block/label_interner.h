#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "base/buffer.h"
#include "model/labels.h"

namespace millrace::block {

// The distinct labels of a block that is being written, numbered in the order that they came.
class LabelInterner {
 public:
  LabelInterner() = default;
  LabelInterner(const LabelInterner&) = delete;
  LabelInterner& operator=(const LabelInterner&) = delete;

  size_t size() const { return entries_.size(); }
  // Its memory use, without the hash set that FreezeAndSort() frees.
  size_t bytes() const {
    constexpr size_t kBytesPerName = 160;
    return entries_.size() * sizeof(Entry) + values_.size() + names_.size() * kBytesPerName;
  }
  // Valid until the next Intern().
  LabelView operator[](uint32_t number) const {
    const Entry& entry = entries_[number];
    return {names_[entry.name], {values_.data() + entry.value_offset, entry.value_size}};
  }

  uint32_t Intern(const LabelView& label);

  // Sorts numbers by their labels. Frees what Intern() needs, so that may not be called again.
  void FreezeAndSort(std::vector<uint32_t>& numbers);

 private:
  struct Entry {
    uint64_t value_offset;
    uint32_t value_size;
    uint32_t name;
  };

  // Lets the set hold bare numbers, and be searched by label.
  struct ByLabel {
    using is_transparent = void;

    size_t operator()(const LabelView& label) const;
    size_t operator()(uint32_t number) const { return (*this)((*table)[number]); }
    bool operator()(uint32_t a, uint32_t b) const { return a == b; }
    bool operator()(uint32_t number, const LabelView& label) const {
      return (*table)[number] == label;
    }

    const LabelInterner* table;
  };
  using NumberSet = absl::flat_hash_set<uint32_t, ByLabel, ByLabel>;

  Buffer<Entry> entries_;
  ByteBuffer values_;
  std::vector<std::string_view> names_;
  std::deque<std::string> name_text_;
  absl::flat_hash_map<std::string_view, uint32_t> name_numbers_;
  NumberSet numbers_{0, ByLabel{this}, ByLabel{this}};
};

}  // namespace millrace::block
