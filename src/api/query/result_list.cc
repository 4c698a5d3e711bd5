#include "api/query/result_list.h"

#include <algorithm>

namespace millrace::api {
namespace {

class QueryResultIterator final : public storage::SeriesIterator {
 public:
  explicit QueryResultIterator(const promql::QueryResult& result) : result_(result) {}

  absl::Status Seek(size_t index) override {
    series_ = &result_.series[index];
    floats_read_ = histograms_read_ = 0;
    return absl::OkStatus();
  }

  LabelsView labels() const override { return series_->labels.view(); }

  // The floats up to the next histogram, or else that histogram.
  absl::StatusOr<storage::SampleBatchView> Next() override {
    auto times = std::span(series_->times).subspan(floats_read_);
    if (histograms_read_ < series_->histograms.size()) {
      const Timestamp& time = series_->histogram_times[histograms_read_];
      times = times.first(std::ranges::lower_bound(times, time) - times.begin());
      if (times.empty()) {
        histogram_ = promql::ToStoredHistogram(series_->histograms[histograms_read_++]);
        return storage::SampleBatchView{.times = {&time, 1}, .histograms = {&histogram_, 1}};
      }
    }
    values_.resize(times.size());
    for (FloatBits& value : values_) value = ToBits(series_->values[floats_read_++]);
    return storage::SampleBatchView{.times = times, .values = values_};
  }

  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    out.clear();
    return absl::OkStatus();
  }

 private:
  const promql::QueryResult& result_;
  const promql::ResultSeries* series_ = nullptr;
  size_t floats_read_ = 0;
  size_t histograms_read_ = 0;
  std::vector<FloatBits> values_;
  Histogram histogram_;
};

}  // namespace

std::unique_ptr<storage::SeriesIterator> ResultSeriesSet::NewIterator() const {
  return std::make_unique<QueryResultIterator>(result_);
}

}  // namespace millrace::api
