#include "db/inspect/sample_scan.h"

#include <algorithm>

#include "codec/column/column.h"
#include "codec/column/histogram_column.h"
#include "storage/transfer/export.h"

namespace millrace::db {
namespace {

// About this many samples of a head are encoded to find their size. They stand for the others.
constexpr uint64_t kSamplesToEncode = 20'000'000;
// Fewer would be mostly a column's header.
constexpr size_t kLeastToEncode = 32;
// About what a series adds to a block's index.
constexpr double kIndexBytesOfSeries = 8;
constexpr size_t kSeriesInVisit = 1024;

absl::Status ForEachSelected(const storage::Queryable& source, const storage::IndexScan& scan,
                             absl::FunctionRef<absl::Status(storage::SeriesIterator&)> take) {
  const Selector all;
  storage::ReadContext context = scan.context;
  context.cache_samples = false;
  MR_ASSIGN(const auto set,
            storage::SelectAny(source, scan.any_of.empty() ? std::span(&all, 1) : scan.any_of,
                               scan.range, context));
  const std::unique_ptr<storage::SeriesIterator> iter = set->NewIterator();
  for (size_t series = 0; series < set->size(); ++series) {
    if (series % kSeriesInVisit == 0) MR_TRY(context.Check());
    MR_TRY(iter->Seek(series));
    MR_TRY(take(*iter));
  }
  return absl::OkStatus();
}

// Returns how many it took, from the first on.
size_t PutSomeHistograms(std::span<const Histogram> histograms, ByteBuffer& out) {
  size_t count = 1;
  for (size_t weight = codec::HistogramWeight(histograms[0]); count < histograms.size(); ++count) {
    weight += codec::HistogramWeight(histograms[count]);
    if (weight > codec::kMaxHistogramColumnWeight) break;
    if (histograms[count].is_float != histograms[0].is_float) break;
  }
  codec::PutHistogramColumn(histograms.first(count), out);
  return count;
}

// Encodes one part in `thinning` of the values. Times are left out, since series share them.
double EncodedBytes(const storage::SampleBatchView& batch, size_t thinning, ByteBuffer& scratch) {
  size_t count = std::min(
      {std::max(batch.size() / thinning, kLeastToEncode), batch.size(), codec::kMaxColumnValues});
  scratch.clear();
  if (batch.values.empty()) {
    count = PutSomeHistograms(batch.histograms.last(count), scratch);
  } else {
    codec::PutFloatColumn(batch.values.last(count), scratch);
    const bool is_constant =
        std::ranges::adjacent_find(batch.values, std::not_equal_to()) == batch.values.end();
    if (is_constant) count = batch.size();
  }
  return static_cast<double>(scratch.size() * batch.size()) / static_cast<double>(count);
}

}  // namespace

absl::Status ScanUnflushed(const storage::Queryable& source, uint64_t samples,
                           const storage::IndexScan& scan, storage::IndexVisitor& visitor) {
  const size_t thinning = samples / kSamplesToEncode + 1;
  ByteBuffer scratch;
  std::vector<uint32_t> labels;
  return ForEachSelected(source, scan, [&](storage::SeriesIterator& iter) {
    storage::IndexedSeries series = {.range = TimeRange::Empty(), .bytes = kIndexBytesOfSeries};
    while (true) {
      MR_ASSIGN(const storage::SampleBatchView batch, iter.Next());
      if (batch.empty()) break;
      series.range.Extend({batch.times.front(), batch.times.back()});
      series.bytes += EncodedBytes(batch, thinning, scratch);
    }
    if (series.range.empty()) return absl::OkStatus();
    labels.clear();
    for (const LabelView& label : iter.labels()) {
      MR_ASSIGN(labels.emplace_back(), visitor.NumberLabel(label));
    }
    series.labels = labels;
    return visitor.Visit({&series, 1});
  });
}

absl::Status ForEachPausedSeries(const storage::Queryable& source, const storage::IndexScan& scan,
                                 absl::FunctionRef<absl::Status(LabelsView)> take) {
  return ForEachSelected(source, scan, [&](storage::SeriesIterator& iter) {
    MR_ASSIGN(const bool is_known, iter.IsKnownToHaveSampleIn(scan.range));
    if (is_known) return absl::OkStatus();
    MR_ASSIGN(const storage::SampleBatchView first, iter.Next());
    return first.empty() ? take(iter.labels()) : absl::OkStatus();
  });
}

}  // namespace millrace::db
