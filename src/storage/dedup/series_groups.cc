#include "storage/dedup/series_groups.h"

#include <algorithm>

#include "base/buffer.h"
#include "base/sort.h"

namespace millrace::storage {
namespace {

constexpr size_t kLabelSetsBetweenChecks = 1024;

struct KeyedSeries {
  size_t key_offset;
  size_t key_size;
  size_t index;
};

// These keys sort in the same order as their labels. UTF-8 has no byte 0xFF, so adding one to each
// byte leaves zero free as a terminator.
void AppendSortKey(std::string_view text, ByteBuffer& keys) {
  char* out = keys.Extend(text.size() + 1);
  for (const char byte : text) *out++ = static_cast<char>(byte + 1);
  *out = 0;
}

}  // namespace

void RewriteLabels(LabelsView labels, const LabelRewrite& rewrite, std::vector<LabelView>& out) {
  out.clear();
  for (const LabelView& label : labels) {
    const std::string_view value = rewrite(label);
    if (!value.empty()) out.push_back({label.name, value});
  }
}

absl::StatusOr<SeriesGroups> SeriesGroups::Build(const SeriesSet& list, const LabelRewrite& rewrite,
                                                 const ReadContext& context) {
  SeriesGroups groups(context.memory);
  MR_TRY(groups.reservation_.Grow(2 * list.size() * sizeof(size_t)));
  MemoryReservation while_sorting(context.memory);
  const size_t series_bytes = list.size() * sizeof(KeyedSeries);
  MR_TRY(while_sorting.GrowTo(series_bytes));
  std::vector<KeyedSeries> series;
  series.reserve(list.size());
  ByteBuffer keys;
  std::vector<LabelView> labels;
  const std::unique_ptr<SeriesIterator> iter = list.NewIterator();
  for (size_t i = 0; i < list.size(); ++i) {
    if (i % kLabelSetsBetweenChecks == 0) MR_TRY(context.Check());
    MR_TRY(iter->Seek(i));
    RewriteLabels(iter->labels(), rewrite, labels);
    const size_t offset = keys.size();
    for (const LabelView& label : labels) {
      AppendSortKey(label.name, keys);
      AppendSortKey(label.value, keys);
    }
    series.push_back({offset, keys.size() - offset, i});
    MR_TRY(while_sorting.GrowTo(series_bytes + keys.capacity()));
  }

  const auto key = [&](const KeyedSeries& one) {
    return std::string_view(keys.data() + one.key_offset, one.key_size);
  };
  const auto less = [&](const KeyedSeries& a, const KeyedSeries& b) {
    const int order = key(a).compare(key(b));
    return order == 0 ? a.index < b.index : order < 0;
  };
  if (!std::ranges::is_sorted(series, less)) {
    MR_TRY(SortInPieces(std::span(series), less, [&] { return context.Check(); }));
  }
  groups.members_.reserve(series.size());
  groups.starts_.reserve(series.size() + 1);
  for (size_t i = 0; i < series.size(); ++i) {
    if (i == 0 || key(series[i]) != key(series[i - 1])) groups.starts_.push_back(i);
    groups.members_.push_back(series[i].index);
  }
  groups.starts_.push_back(series.size());
  return groups;
}

absl::StatusOr<bool> HasAnyLabel(const SeriesSet& list, std::span<const std::string> names,
                                 const ReadContext& context) {
  std::vector<std::string_view> possible;
  for (const std::string& name : names) {
    if (list.MayHaveLabel(name)) possible.push_back(name);
  }
  if (possible.empty()) return false;
  const std::unique_ptr<SeriesIterator> iter = list.NewIterator();
  for (size_t i = 0; i < list.size(); ++i) {
    if (i % kLabelSetsBetweenChecks == 0) MR_TRY(context.Check());
    MR_TRY(iter->Seek(i));
    for (const std::string_view name : possible) {
      if (!LabelValue(iter->labels(), name).empty()) return true;
    }
  }
  return false;
}

}  // namespace millrace::storage
