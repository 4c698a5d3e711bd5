#include "query_cache/cached_answer.h"

#include <algorithm>

#include "promql/engine/label_sets.h"
#include "promql/engine/range_dependence.h"

namespace millrace::query_cache {

void AnswerTraits::Include(const AnswerTraits& other) {
  has_joined |= other.has_joined;
  has_joined_counters |= other.has_joined_counters;
  has_unjoined |= other.has_unjoined;
  has_totals |= other.has_totals;
  has_counting_annotation |= other.has_counting_annotation;
  may_meet_unjoined_pair |= other.may_meet_unjoined_pair;
  max_peak_samples += other.max_peak_samples;
  for (const auto& [position, metadata] : other.dropped_metadata) {
    size_t& known = dropped_metadata.try_emplace(position, metadata).first->second;
    if (known != metadata) known = promql::RangeDependence::kSeveral;
  }
}

// A series without a replica label is joined with those that have one, but only by a selection that
// finds both. So joined and unjoined selections do not mix.
bool AnswerTraits::AllowsSplicing() const {
  return !(has_joined && has_unjoined) && !has_counting_annotation &&
         std::ranges::none_of(dropped_metadata, [](const auto& call) {
           return call.second == promql::RangeDependence::kSeveral;
         });
}

size_t BytesOf(const promql::ResultSeries& series) {
  constexpr size_t kAllocatorBytes = 64;
  size_t bytes =
      sizeof(series) + kAllocatorBytes + promql::LabelsBytes(series.labels.view()) +
      sizeof(Timestamp) * (series.times.capacity() + series.histogram_times.capacity()) +
      sizeof(double) * series.values.capacity() +
      sizeof(promql::FloatHistogram) * (series.histograms.capacity() - series.histograms.size());
  for (const promql::FloatHistogram& histogram : series.histograms)
    bytes += promql::MemoryBytes(histogram);
  return bytes;
}

size_t CachedAnswer::bytes() const {
  constexpr size_t kBytesOfNode = 64;
  constexpr size_t kBytesOfRule = 512;
  size_t total = sizeof(*this) + key.capacity() + kBytesOfRule * mark.retention.rules.size() +
                 kBytesOfNode * (6 + traits.dropped_metadata.size() + mark.damaged.size()) +
                 sizeof(promql::ResultSeries) * (series->capacity() - series->size());
  for (const promql::ResultSeries& one : *series) total += BytesOf(one);
  for (const std::vector<std::string>* texts : {&warnings, &infos}) {
    for (const std::string& text : *texts) total += kBytesOfNode + text.size();
  }
  return total;
}

}  // namespace millrace::query_cache
