#include "storage/first_series.h"

#include <algorithm>

#include "storage/dedup/replica_join.h"

namespace millrace::storage {
namespace {

// With the map's node, and the numbers of a few replicas.
size_t BytesOfKeptLabels(LabelsView labels) {
  size_t bytes = 192;
  for (const LabelView& label : labels)
    bytes += sizeof(label) + label.name.size() + label.value.size();
  return bytes;
}

// `labels` came too late for `first`. A series that is stored after it can be shown before it only
// if one of the two has a replica label where they first differ. Returns labels such that no series
// that starts with them, or with less, needs to be read; or none if no later series does.
// `replica_labels` is sorted.
std::vector<LabelView> LabelsToSkip(LabelsView labels,
                                    std::span<const std::string_view> replica_labels,
                                    FirstSeries& first) {
  size_t size = 1;
  while (size < labels.size() && !first.IsPast(labels.first(size))) ++size;
  std::vector<LabelView> skipped(labels.begin(), labels.end());
  for (skipped.resize(std::min(size, labels.size())); !skipped.empty(); skipped.pop_back()) {
    const auto name = std::ranges::lower_bound(replica_labels, skipped.back().name);
    if (name == replica_labels.end()) continue;
    if (*name != skipped.back().name) skipped.back() = {*name, ""};
    break;
  }
  return skipped;
}

// The first of the series `begin` to `end` - 1 that starts with more than `prefix`, or `end`.
absl::StatusOr<size_t> FirstAfterPrefix(LabelsView prefix, size_t begin, size_t end,
                                        SeriesIterator& iter) {
  while (begin < end) {
    const size_t middle = begin + (end - begin) / 2;
    MR_TRY(iter.Seek(middle));
    const LabelsView labels = iter.labels();
    if (std::is_gt(CompareLabels(labels.first(std::min(labels.size(), prefix.size())), prefix))) {
      end = middle;
    } else {
      begin = middle + 1;
    }
  }
  return begin;
}

}  // namespace

FirstSeries::FirstSeries(const SeriesLimit& limit, MemoryBudget* memory)
    : count_(limit.count), reservation_(memory) {
  MR_CHECK(count_ > 0);
  if (!limit.replica_labels.empty()) rewrite_ = ReplicaRewrite(limit.replica_labels);
}

LabelsView FirstSeries::Shown(LabelsView stored) {
  if (rewrite_ == nullptr) return stored;
  RewriteLabels(stored, rewrite_, shown_);
  return shown_;
}

bool FirstSeries::IsPast(LabelsView prefix) {
  return kept_.size() == count_ &&
         std::is_gt(CompareLabels(Shown(prefix), kept_.rbegin()->first.view()));
}

absl::StatusOr<bool> FirstSeries::Offer(LabelsView labels, uint32_t number) {
  if (IsPast(labels)) return false;
  const auto [entry, is_new] = kept_.try_emplace(Labels(Shown(labels)));
  entry->second.push_back(number);
  if (is_new) kept_bytes_ += BytesOfKeptLabels(entry->first.view());
  if (kept_.size() > count_) {
    const auto last = std::prev(kept_.end());
    kept_bytes_ -= BytesOfKeptLabels(last->first.view());
    kept_.erase(last);
  }
  MR_TRY(reservation_.GrowTo(kept_bytes_));
  return true;
}

std::vector<uint32_t> FirstSeries::numbers() const {
  std::vector<uint32_t> all;
  for (const auto& [labels, replicas] : kept_)
    all.insert(all.end(), replicas.begin(), replicas.end());
  std::ranges::sort(all);
  return all;
}

absl::StatusOr<std::vector<uint32_t>> FindFirstSeries(const SeriesSet& list,
                                                      const SeriesLimit& limit,
                                                      const ReadContext& context) {
  constexpr size_t kOffersBetweenChecks = 256;
  std::vector<std::string_view> replica_labels;
  for (const std::string& name : limit.replica_labels) {
    if (list.MayHaveLabel(name)) replica_labels.push_back(name);
  }
  std::ranges::sort(replica_labels);

  FirstSeries first(limit, context.memory);
  const std::unique_ptr<SeriesIterator> iter = list.NewIterator();
  for (size_t next = 0, offers = 0; next < list.size(); ++offers) {
    if (offers % kOffersBetweenChecks == 0) MR_TRY(context.Check());
    MR_TRY(iter->Seek(next));
    MR_ASSIGN(const bool is_kept, first.Offer(iter->labels(), static_cast<uint32_t>(next++)));
    if (is_kept) continue;
    const Labels rejected(iter->labels());
    const std::vector<LabelView> skipped = LabelsToSkip(rejected.view(), replica_labels, first);
    if (skipped.empty()) break;
    MR_ASSIGN(next, FirstAfterPrefix(skipped, next, list.size(), *iter));
  }
  return first.numbers();
}

}  // namespace millrace::storage
