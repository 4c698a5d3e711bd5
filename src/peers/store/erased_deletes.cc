#include "peers/store/erased_deletes.h"

#include <algorithm>
#include <set>
#include <string>

namespace millrace::peers {

absl::StatusOr<std::map<DeleteId, std::vector<Selector>>> FindMetricsOfHashes(
    std::span<const DeleteRecord> records, const PinnedStore& store,
    const storage::ReadContext& context) {
  using Wanted = std::pair<uint64_t, DeleteId>;
  std::vector<Wanted> wanted;
  TimeRange range = TimeRange::Empty();
  for (const DeleteRecord& record : records) {
    if (!record.selectors.empty()) continue;
    for (const uint64_t hash : record.series) wanted.emplace_back(hash, record.id);
    range.Extend(record.range);
  }
  std::map<DeleteId, std::vector<Selector>> metrics;
  if (wanted.empty() || range.empty()) return metrics;
  std::ranges::sort(wanted);

  std::set<std::pair<DeleteId, std::string>> found;
  for (const db::ReadView* const view : {store.samples.get(), store.records.get()}) {
    MR_ASSIGN(const auto list, view->SelectStored({}, range, context));
    const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
    for (size_t index = 0; index < list->size(); ++index) {
      MR_TRY(iter->Seek(index));
      const uint64_t hash = HashLabels(iter->labels());
      for (auto at = std::ranges::lower_bound(wanted, hash, {}, &Wanted::first);
           at != wanted.end() && at->first == hash; ++at)
        found.emplace(at->second, LabelValue(iter->labels(), kMetricNameLabel));
    }
  }
  for (const auto& [id, name] : found) {
    MR_ASSIGN(Matcher matcher, Matcher::Create(MatchType::kEqual, kMetricNameLabel, name));
    metrics[id].push_back({std::move(matcher)});
  }
  return metrics;
}

absl::StatusOr<std::vector<Selector>> SelectorsOfHashes(const DeleteRecord& record,
                                                        std::span<const Selector> metrics,
                                                        const db::ReadView& view, TimeRange range,
                                                        const storage::ReadContext& context) {
  std::vector<Selector> selectors;
  for (const Selector& metric : metrics) {
    // A selector must rule out the labels that others of its metric have.
    std::set<std::string> names = {std::string(kMetricNameLabel)};
    std::vector<Labels> found;
    MR_ASSIGN(const auto list, view.SelectStored(metric, range, context));
    const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
    for (size_t index = 0; index < list->size(); ++index) {
      MR_TRY(iter->Seek(index));
      for (const LabelView& label : iter->labels()) names.emplace(label.name);
      if (record.AppliesTo(iter->labels())) found.emplace_back(iter->labels());
    }
    for (const Labels& labels : found) {
      Selector& selector = selectors.emplace_back();
      for (const std::string& name : names) {
        MR_ASSIGN(Matcher matcher,
                  Matcher::Create(MatchType::kEqual, name, LabelValue(labels.view(), name)));
        selector.push_back(std::move(matcher));
      }
    }
  }
  return selectors;
}

}  // namespace millrace::peers
