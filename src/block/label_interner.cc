#include "block/label_interner.h"

#include <algorithm>

#include <absl/hash/hash.h>

#include "base/text.h"

namespace millrace::block {

size_t LabelInterner::ByLabel::operator()(const LabelView& label) const {
  return absl::HashOf(ToAbsl(label.name), ToAbsl(label.value));
}

uint32_t LabelInterner::Intern(const LabelView& label) {
  if (const auto found = numbers_.find(label); found != numbers_.end()) return *found;
  auto name = name_numbers_.find(label.name);
  if (name == name_numbers_.end()) {
    names_.emplace_back(name_text_.emplace_back(label.name));
    name = name_numbers_.emplace(names_.back(), names_.size() - 1).first;
  }
  const auto number = static_cast<uint32_t>(entries_.size());
  entries_.push_back({values_.size(), static_cast<uint32_t>(label.value.size()), name->second});
  values_.append(label.value);
  numbers_.insert(number);
  return number;
}

void LabelInterner::FreezeAndSort(std::vector<uint32_t>& numbers) {
  NumberSet(0, ByLabel{this}, ByLabel{this}).swap(numbers_);
  // A merge sort is faster here, because labels tend to arrive partly sorted.
  std::ranges::stable_sort(numbers, [this](uint32_t a, uint32_t b) {
    return entries_[a].name == entries_[b].name ? (*this)[a].value < (*this)[b].value
                                                : (*this)[a].name < (*this)[b].name;
  });
}

}  // namespace millrace::block
