#include "storage/write.h"

#include "base/text.h"
#include "model/serialization.h"

namespace millrace::storage {
namespace {

constexpr size_t kDescribedRejections = 10;

SampleRows::Extent ExtentFrom(size_t offset, const ByteBuffer& bytes) {
  MR_CHECK(bytes.size() <= UINT32_MAX);
  return {static_cast<uint32_t>(offset), static_cast<uint32_t>(bytes.size() - offset)};
}

}  // namespace

void SampleRows::AddHistogram(uint32_t series_number, Timestamp time, const Histogram& histogram,
                              Timestamp start) {
  const size_t offset = bytes.size();
  PackHistogram(histogram, bytes);
  histograms.push_back({static_cast<uint32_t>(size()), ExtentFrom(offset, bytes)});
  AddFloat(series_number, time, 0, start);
}

void SampleRows::AddExemplar(uint32_t series_number, Timestamp time, FloatBits value,
                             LabelsView labels) {
  const size_t offset = bytes.size();
  PackLabels(labels, bytes);
  exemplars.push_back({series_number, time, value, ExtentFrom(offset, bytes)});
}

void SampleRows::Filter(absl::FunctionRef<bool(uint32_t, Timestamp)> keep) {
  uint32_t kept = 0;
  size_t kept_start_times = 0;
  const HistogramRow* histogram = histograms.begin();
  HistogramRow* kept_histograms = histograms.begin();
  for (size_t row = 0; row < size(); ++row) {
    const bool is_histogram = histogram != histograms.end() && histogram->row == row;
    if (keep(series[row], times[row])) {
      series[kept] = series[row];
      times[kept] = times[row];
      values[kept] = values[row];
      if (row < start_times.size()) start_times[kept_start_times++] = start_times[row];
      if (is_histogram) *kept_histograms++ = {kept, histogram->packed};
      ++kept;
    }
    if (is_histogram) ++histogram;
  }
  series.resize(kept);
  times.resize(kept);
  values.resize(kept);
  start_times.resize(kept_start_times);
  histograms.SetEnd(kept_histograms);
  exemplars.SetEnd(std::remove_if(exemplars.begin(), exemplars.end(), [&](const ExemplarRow& row) {
    return !keep(row.series, row.time);
  }));
}

void SampleRows::Clear() {
  series.clear();
  times.clear();
  values.clear();
  start_times.clear();
  histograms.clear();
  exemplars.clear();
  bytes.clear();
}

size_t SampleRows::capacity_bytes() const {
  return series.capacity() * sizeof(uint32_t) +
         (times.capacity() + values.capacity() + start_times.capacity()) * sizeof(uint64_t) +
         histograms.capacity() * sizeof(HistogramRow) + exemplars.capacity() * sizeof(ExemplarRow) +
         bytes.capacity();
}

void Rejections::Add(RejectionCause cause, absl::FunctionRef<std::string()> describe,
                     Rejection::Subject subject) {
  const bool is_new_cause = counts_[static_cast<size_t>(cause)]++ == 0;
  if (++total_ <= kDescribedRejections || is_new_cause)
    first_few_.push_back({subject, describe(), cause});
}

std::string Rejections::Describe() const {
  std::string lines;
  for (const Rejection& rejection : first_few_) lines += rejection.message + '\n';
  if (total_ == first_few_.size()) return lines;
  return Cat(lines, "and ", total_ - first_few_.size(), " more rejections\n");
}

std::string DescribeSeries(const LabelSource& labels, uint32_t series_number) {
  constexpr size_t kMaxLabels = 32;
  constexpr size_t kMaxBytesOfEach = 128;
  std::vector<LabelView> shown;
  if (!labels.ReadLabels(series_number, shown).ok()) {
    return Cat("series number ", series_number + 1);
  }
  shown.resize(std::min(shown.size(), kMaxLabels));
  for (LabelView& label : shown) {
    label = {label.name.substr(0, kMaxBytesOfEach), label.value.substr(0, kMaxBytesOfEach)};
  }
  return "series " + FormatLabels(shown);
}

void WriteBatch::Clear() {
  keys.clear();
  labels = nullptr;
  rows.Clear();
  metadata.clear();
  rejections = {};
  is_backfill = false;
}

}  // namespace millrace::storage
