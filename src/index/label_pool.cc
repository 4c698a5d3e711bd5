#include "index/label_pool.h"

#include <absl/hash/hash.h>

#include "base/bytes.h"
#include "base/text.h"

namespace millrace::index {
namespace {

constexpr size_t kPostingLinkBytes = 1 + sizeof(uint32_t);
constexpr size_t kPostingUnit = 8;

// This Abseil would pass a std::string_view on to std::hash, which is slower and has no seed.
uint64_t HashName(std::string_view name) { return absl::HashOf(ToAbsl(name)); }
uint64_t HashLabel(NameId name, std::string_view value) {
  return absl::HashOf(name, ToAbsl(value));
}

}  // namespace

LabelPool::Extent LabelPool::KeepText(std::string_view text) {
  const size_t offset = text_.Extend(text.size());
  text.copy(&text_[offset], text.size());
  return {offset, text.size()};
}

NameId LabelPool::ProbeName(std::string_view name) const {
  return name_table_.Find(HashName(name), [&](NameId id) { return Text(names_[id].text) == name; });
}

LabelId LabelPool::ProbeLabel(NameId name, std::string_view value) const {
  return label_table_.Find(HashLabel(name, value), [&](LabelId id) {
    return name_of(id) == name && value_of(id) == value;
  });
}

NameId LabelPool::FindName(std::string_view name) const {
  const MutexLock lock(tables_mutex_);
  return ProbeName(name);
}

LabelId LabelPool::Find(NameId name, std::string_view value) const {
  const MutexLock lock(tables_mutex_);
  return ProbeLabel(name, value);
}

LabelId LabelPool::FindWithoutLock(const LabelView& label) const {
  const NameId name = ProbeName(label.name);
  return name != kNoSymbol ? ProbeLabel(name, label.value) : kNoSymbol;
}

LabelId LabelPool::Intern(const LabelView& label) {
  NameId name = ProbeName(label.name);
  if (name != kNoSymbol) {
    if (const LabelId known = ProbeLabel(name, label.value); known != kNoSymbol) return known;
  }
  const MutexLock lock(tables_mutex_);
  if (name == kNoSymbol) {
    name = names_.Extend();
    names_[name].text = KeepText(label.name);
    names_[name].newest_label = kNoSymbol;
    name_table_.Add(HashName(label.name),
                    [&](NameId id) { return HashName(Text(names_[id].text)); });
  }
  const LabelId added = labels_.Extend();
  labels_[added].name = name;
  const Extent value = KeepText(label.value);
  labels_[added].value_offset = static_cast<uint32_t>(value.offset);
  labels_[added].value_offset_high = value.offset >> 32;
  labels_[added].value_size = value.size;
  labels_[added].older_of_name = newest_label(name);
  label_table_.Add(HashLabel(name, label.value),
                   [&](LabelId id) { return HashLabel(name_of(id), value_of(id)); });
  names_[name].newest_label.store(added, std::memory_order_release);
  names_[name].value_count.store(value_count(name) + 1, std::memory_order_relaxed);
  return added;
}

void LabelPool::RebuildTables() {
  const MutexLock lock(tables_mutex_);
  name_table_.Rebuild(names_.size(), [&](NameId id) { return HashName(Text(names_[id].text)); });
  label_table_.Rebuild(labels_.size(),
                       [&](LabelId id) { return HashLabel(name_of(id), value_of(id)); });
}

void LabelPool::AddPosting(LabelId label, SeriesId series) {
  constexpr uint32_t kSmallestSlice = 16;
  constexpr uint32_t kLargestSlice = 1024;
  Label& entry = labels_[label];
  const uint32_t count = entry.series_count.load(std::memory_order_relaxed);
  if (count == 0) {
    entry.first_series = series;
  } else {
    const uint32_t gap = series - entry.last_series;
    const auto tail = [&] { return &postings_[entry.slice_end * kPostingUnit - entry.room]; };
    if (VarintSize(gap) + kPostingLinkBytes > entry.room) {
      const size_t units = std::min(kSmallestSlice + count / 2, kLargestSlice) / kPostingUnit;
      const uint32_t slice = postings_.Extend(units * kPostingUnit) / kPostingUnit;
      if (count == 1) {
        entry.first_slice = slice;
      } else {
        Store(Store<char>(tail(), 0), slice);
      }
      entry.slice_end = slice + units;
      entry.room = units * kPostingUnit;
    }
    char* const at = tail();
    entry.room -= StoreVarint(at, gap) - at;
  }
  entry.last_series = series;
  entry.series_count.store(count + 1, std::memory_order_release);
}

void LabelPool::AppendPostings(LabelId label, Buffer<SeriesId>& out) const {
  const Label& entry = labels_[label];
  const uint32_t count = entry.series_count;
  if (count == 0) return;
  SeriesId* const series = out.Extend(count);
  series[0] = entry.first_series;
  if (count == 1) return;
  const char* at = &postings_[entry.first_slice * kPostingUnit];
  for (uint32_t i = 1; i < count; ++i) {
    if (*at == 0) at = &postings_[Load<uint32_t>(at + 1) * kPostingUnit];
    series[i] = series[i - 1] + static_cast<uint32_t>(LoadTrustedVarint(at));
  }
}

size_t LabelPool::bytes() const {
  return text_.bytes() + names_.bytes() + labels_.bytes() + postings_.bytes() +
         name_table_.bytes() + label_table_.bytes();
}

}  // namespace millrace::index
