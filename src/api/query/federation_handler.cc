// The newest sample of each selected series, for another Prometheus to scrape.

#include <algorithm>

#include "api/query/query_call.h"
#include "api/query/query_parameters.h"
#include "formats/exposition/federation_formats.h"
#include "storage/transfer/export.h"

namespace millrace::api {
namespace {

// Returns nullopt if the series has no sample, or if its newest is a staleness marker.
absl::StatusOr<std::optional<formats::FederatedSample>> NewestSample(
    storage::SeriesIterator& iter) {
  std::optional<formats::FederatedSample> newest;
  while (true) {
    MR_ASSIGN(const storage::SampleBatchView batch, iter.Next());
    if (batch.empty()) return newest;
    newest = formats::FederatedSample{.time = batch.times.back()};
    if (batch.values.empty()) {
      newest->histogram = batch.histograms.back();
    } else {
      newest->value = batch.values.back();
    }
    if (newest->histogram ? newest->histogram->is_stale() : newest->value == kStaleMarker) {
      newest.reset();
    }
  }
}

absl::StatusOr<std::vector<formats::FederatedSample>> ReadFederated(
    const QueryCall& call, MemoryReservation& reservation) {
  MR_ASSIGN(const std::vector<Selector> selectors, ReadSelectors(call.parameters));
  const TimeRange range = {call.request.now - call.options.lookback_ms, call.request.now};
  MR_ASSIGN(const auto list, storage::SelectAny(call.source, selectors, range, call.context));
  const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
  std::vector<formats::FederatedSample> samples;
  for (size_t series = 0; series < list->size(); ++series) {
    MR_TRY(call.context.Check());
    MR_TRY(iter->Seek(series));
    MR_ASSIGN(std::optional<formats::FederatedSample> sample, NewestSample(*iter));
    if (!sample) continue;
    // Counted twice, because the vector grows by doubling and is then sorted.
    size_t bytes = 2 * sizeof(formats::FederatedSample);
    for (const LabelView& label : iter->labels()) {
      bytes += sizeof(label) + label.name.size() + label.value.size();
    }
    MR_TRY(reservation.Grow(bytes));
    sample->labels.Assign(iter->labels());
    samples.push_back(*std::move(sample));
  }
  return samples;
}

}  // namespace

absl::Status AnswerFederation(const QueryCall& call) {
  MemoryReservation reservation(call.context.memory);
  MR_ASSIGN(std::vector<formats::FederatedSample> samples, ReadFederated(call, reservation));
  call.progress.NoteMemory(call.context.memory);
  // Each metric family must be contiguous. Label order is not enough: "Zone" sorts before __name__.
  std::ranges::stable_sort(samples, {}, &formats::FederatedSample::name);
  const formats::FederationFormat format = formats::NegotiateFederation(call.request.accept);
  call.out.SetContentType(format.ContentType());
  for (auto first = samples.begin(); first != samples.end();) {
    const auto end =
        std::find_if(first, samples.end(), [&](const formats::FederatedSample& sample) {
          return sample.name() != first->name() || sample.type() != first->type();
        });
    MR_TRY(call.out.Write(format.Encode({first, end})));
    first = end;
  }
  return absl::OkStatus();
}

}  // namespace millrace::api
