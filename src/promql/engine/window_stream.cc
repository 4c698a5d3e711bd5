#include "promql/engine/window_stream.h"

#include <algorithm>

namespace millrace::promql {
namespace {

class WindowStream final : public VectorStream {
 public:
  WindowStream(EvaluationScope& scope, RangeInputPtr range_input, WindowCall call,
               SeriesKernel kernel, Counted counted)
      : VectorStream(scope),
        range_input_(std::move(range_input)),
        call_(std::move(call)),
        kernel_(kernel),
        counted_(scope.evaluation.options().count_samples ? counted : Counted::kNothing) {}

  size_t size() const override { return range_input_->size(); }
  size_t work_per_row() const override { return range_input_->work_per_row() + steps(); }
  absl::StatusOr<bool> IsDistinctWithoutMetadata() const override {
    return range_input_->IsDistinctWithoutMetadata();
  }
  std::unique_ptr<VectorReader> NewReader(WorkerContext& worker) const override {
    return std::make_unique<Reader>(*this, worker);
  }

 private:
  class Reader final : public VectorReader {
   public:
    Reader(const WindowStream& stream, WorkerContext& worker)
        : stream_(stream),
          worker_(worker),
          input_(stream.range_input_->NewReader(worker)),
          cache_(stream.call_.windows, worker.evaluation()),
          counts_memory_(worker.evaluation().NewReservation()) {}
    ~Reader() override { worker_.evaluation().Count(stream_.scope(), counts_); }

    absl::Status Read(size_t index, VectorRow& row) override {
      MR_TRY(input_->Read(index, samples_));
      MR_TRY(worker_.Progress(stream_.steps()));  // In a subquery, one series may have millions.
      const size_t pointer_bytes = samples_.histograms.empty() ? 0 : sizeof(HistogramPtr);
      MR_TRY(worker_.ReserveRow(stream_.steps() * (sizeof(double) + pointer_bytes)));
      MR_ASSIGN(WindowBounds* const bounds, cache_.Find(samples_.times));
      row.labels = samples_.labels;
      row.drops_name = samples_.drops_name;
      if (samples_.times.empty()) {
        row.column.Reset(stream_.steps());
        return absl::OkStatus();
      }
      row.column.values.resize(stream_.steps());
      row.column.histograms.clear();
      MR_TRY(stream_.kernel_(
          {stream_.call_, stream_.scope().grid, samples_, *bounds, worker_, scratch_, row.column}));
      if (stream_.counted_ == Counted::kNothing) return absl::OkStatus();
      MR_TRY(counts_memory_.GrowTo(2 * sizeof(uint64_t) * stream_.steps()));
      Count(*bounds, row.column);
      return absl::OkStatus();
    }

   private:
    void Count(const WindowBounds& bounds, const StepColumn& column) {
      counts_.queryable.resize(column.size());
      counts_.read.resize(column.size());
      if (stream_.counted_ != Counted::kResults) return CountWindows(bounds);
      for (size_t step = 0; step < column.size(); ++step) {
        const FloatHistogram* histogram = column.histogram(step);
        const size_t weight = histogram ? SampleWeight(*histogram) : IsPresent(column.values[step]);
        counts_.queryable[step] += weight;
        counts_.read[step] += weight;
      }
    }

    // A sample counts as queryable in every window that has it, and as read only in the first.
    void CountWindows(const WindowBounds& bounds) {
      std::vector<uint64_t> weight_before = {0};
      for (const HistogramPtr& histogram : samples_.histograms) {
        weight_before.push_back(weight_before.back() + (histogram ? SampleWeight(*histogram) : 1));
      }
      const auto weight = [&](uint32_t first, uint32_t end) -> uint64_t {
        return samples_.histograms.empty() ? end - first
                                           : weight_before[end] - weight_before[first];
      };
      uint32_t read_until = 0;
      for (size_t step = 0; step < bounds.spans.size(); ++step) {
        const SampleSpan span = bounds.spans[step];
        counts_.queryable[step] += weight(span.first, span.end);
        if (stream_.counted_ == Counted::kSubqueryWindows) continue;
        counts_.read[step] += weight(std::max(span.first, read_until), span.end);
        read_until = span.end;
      }
    }

    const WindowStream& stream_;
    WorkerContext& worker_;
    const std::unique_ptr<RangeInputReader> input_;
    WindowBoundsCache cache_;
    SeriesSamples samples_;
    Buffer<double> scratch_;
    StepCounts counts_;
    MemoryReservation counts_memory_;
  };

  const RangeInputPtr range_input_;
  const WindowCall call_;
  const SeriesKernel kernel_;
  const Counted counted_;
};

template <typename T>
std::span<const T> PartOf(std::span<const T> column, size_t first, size_t end) {
  return column.empty() ? column : column.subspan(first, end - first);
}

}  // namespace

bool SampleWindow::has_floats() const {
  return histograms.empty() || std::ranges::any_of(values, IsPresent);
}

SampleWindow SampleWindow::From(size_t first, size_t end) const {
  end = std::min(end, size());
  SampleWindow part = {series,
                       step,
                       PartOf(times, first, end),
                       PartOf(values, first, end),
                       PartOf(start_times, first, end),
                       PartOf(histograms, first, end)};
  if (!histograms.empty() && std::ranges::all_of(part.values, IsPresent)) part.histograms = {};
  return part;
}

double SampleWindow::Yield(HistogramPtr histogram) const {
  series.out.SetHistogram(step, std::move(histogram));
  return kAbsent;
}

double SampleWindow::SkipWith(Annotation why) const {
  series.Annotate(why);
  return kAbsent;
}

SampleWindow WindowAt(const WindowedSeries& series, size_t step) {
  const SeriesSamples& all = series.samples;
  const SampleSpan span = series.bounds.spans[step];
  return SampleWindow{series, step, all.times, all.values, all.start_times, all.histograms}.From(
      span.first, span.end);
}

absl::Status ForEachWindow(const WindowedSeries& series, WindowKernel kernel) {
  const size_t work_per_sample = series.samples.histograms.empty() ? 1 : 64;
  size_t bytes = series.steps.count * (sizeof(double) + sizeof(HistogramPtr));
  for (size_t step = 0; step < series.steps.count; ++step) {
    const size_t size = series.bounds.spans[step].size();
    series.out.values[step] = size == 0 ? kAbsent : kernel(WindowAt(series, step));
    MR_TRY(series.worker.Progress(size * work_per_sample));
    if (const FloatHistogram* made = series.out.histogram(step)) {
      bytes += MemoryBytes(*made);
      MR_TRY(series.worker.ReserveRow(bytes));
    }
  }
  return absl::OkStatus();
}

VectorPtr ApplyToWindows(EvaluationScope& scope, RangeInputPtr range_input, WindowCall call,
                         SeriesKernel kernel, Counted counted) {
  return std::make_unique<WindowStream>(scope, std::move(range_input), std::move(call), kernel,
                                        counted);
}

}  // namespace millrace::promql
