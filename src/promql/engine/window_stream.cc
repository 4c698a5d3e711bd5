#include "promql/engine/window_stream.h"

#include <algorithm>

#include "promql/engine/column_kernels.h"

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
          cache_(worker.evaluation()),
          counts_memory_(worker.evaluation().NewReservation()) {}
    ~Reader() override { worker_.evaluation().Count(stream_.scope(), counts_); }

    absl::Status Read(size_t index, VectorRow& row) override {
      MR_TRY(input_->Read(index, samples_));
      MR_TRY(worker_.Progress(stream_.steps()));  // In a subquery, one series may have millions.
      const size_t pointer_bytes = samples_.histograms.empty() ? 0 : sizeof(HistogramPtr);
      MR_TRY(worker_.ReserveRow(stream_.steps() * (sizeof(double) + pointer_bytes)));
      row.labels = samples_.labels;
      row.drops_name = samples_.drops_name;
      row.constant_run = {};
      if (samples_.more != nullptr) return ApplyInParts(row.column);
      const auto [first, end] = StepsWithSamples();
      if (2 * (end - first) > stream_.steps())
        return Apply(stream_.call_, stream_.scope().grid, cache_, row.column, row.constant_run);
      row.column.Reset(stream_.steps());
      return first < end ? ApplyToPart(first, end, cache_, row.column) : absl::OkStatus();
    }

   private:
    // At least the steps with samples. Over a long range, most series live for only a few.
    std::pair<size_t, size_t> StepsWithSamples() const {
      if (samples_.times.empty()) return {0, 0};
      const WindowGrid& windows = stream_.call_.windows;
      // The usual case needs no division.
      const size_t steps = windows.ends.count;
      if (samples_.times[0] <= windows.ends.at(steps / 8) &&
          samples_.times.back() > windows.ends.at(steps - 1 - steps / 8) - windows.width_ms) {
        return {0, steps};
      }
      const auto count_before = [&](Timestamp time) -> size_t {
        if (time <= windows.ends.start) return 0;
        if (time > windows.ends.last()) return windows.ends.count;
        return (time - windows.ends.start - 1) / windows.ends.step_ms + 1;
      };
      return {count_before(samples_.times[0]),
              count_before(SaturatingAdd(samples_.times.back(), windows.width_ms))};
    }

    absl::Status ApplyToPart(size_t first, size_t end, WindowBoundsCache& cache, StepColumn& out) {
      WindowCall call = stream_.call_;
      call.first_step = first;
      call.windows.ends = call.windows.ends.Part(first, end);
      StepRun unused;
      MR_TRY(Apply(call, stream_.scope().grid.Part(first, end), cache, part_, unused));
      for (size_t step = first; step < end; ++step) out.CopyStep(step, part_, step - first);
      return absl::OkStatus();
    }

    absl::Status Apply(const WindowCall& call, const StepGrid& steps, WindowBoundsCache& cache,
                       StepColumn& out, StepRun& constant_run) {
      MR_ASSIGN(WindowBounds* const bounds, cache.Find(samples_, call.windows));
      if (samples_.times.empty()) {
        out.Reset(steps.count);
        return absl::OkStatus();
      }
      out.values.resize(steps.count);
      out.histograms.clear();
      MR_TRY(
          stream_.kernel_({call, steps, samples_, *bounds, worker_, scratch_, out, constant_run}));
      if (stream_.counted_ == Counted::kNothing) return absl::OkStatus();
      MR_TRY(counts_memory_.GrowTo(2 * sizeof(uint64_t) * stream_.steps()));
      counts_.queryable.resize(stream_.steps());
      counts_.read.resize(stream_.steps());
      if (stream_.counted_ == Counted::kResults) {
        CountResults(call.first_step, out);
      } else {
        CountWindows(call, *bounds);
      }
      return absl::OkStatus();
    }

    absl::Status ApplyInParts(StepColumn& out) {
      const WindowGrid all = stream_.call_.windows;
      out.Reset(all.ends.count);
      size_t bytes = all.ends.count * (sizeof(double) + sizeof(HistogramPtr));
      for (size_t first = 0;;) {
        size_t end = first;
        while (end < all.ends.count && all.ends.at(end) <= samples_.read_until) ++end;
        if (end > first) {
          WindowBoundsCache cache(worker_.evaluation());
          MR_TRY(ApplyToPart(first, end, cache, out));
          MR_TRY(worker_.ReserveRow(bytes += part_.histogram_bytes()));
        }
        if (end == all.ends.count) return absl::OkStatus();
        first = end;
        MR_TRY(samples_.more->ReadMore(all.ends.at(first) - all.width_ms, samples_));
      }
    }

    void CountResults(size_t first_step, const StepColumn& column) {
      for (size_t step = 0; step < column.size(); ++step) {
        const FloatHistogram* histogram = column.histogram(step);
        const size_t weight = histogram ? SampleWeight(*histogram) : IsPresent(column.values[step]);
        counts_.queryable[first_step + step] += weight;
        counts_.read[first_step + step] += weight;
      }
    }

    // A sample counts as queryable in every window that has it, and as read only in the first. A
    // hidden one weighs as much as the next that is shown.
    void CountWindows(const WindowCall& call, const WindowBounds& bounds) {
      const size_t size = samples_.times.size();
      const auto own_weight = [&](size_t i) -> uint64_t {
        const bool is_float = samples_.histograms.empty() || samples_.histograms[i] == nullptr;
        return is_float ? 1 : SampleWeight(*samples_.histograms[i]);
      };
      std::vector<uint64_t> weight_up_to(samples_.histograms.empty() ? 0 : size);
      for (size_t i = 1; i < weight_up_to.size(); ++i)
        weight_up_to[i] = weight_up_to[i - 1] + own_weight(i) * (samples_.Count(i - 1, i + 1) - 1);
      const auto weight = [&](uint32_t first, uint32_t end) -> uint64_t {
        if (first >= end) return 0;
        if (weight_up_to.empty()) return samples_.Count(first, end);
        return weight_up_to[end - 1] - weight_up_to[first] + own_weight(first);
      };
      uint32_t read_until = 0;
      if (call.first_step > 0) {
        const Timestamp end_before = call.windows.ends.start - call.windows.ends.step_ms;
        read_until = std::ranges::upper_bound(samples_.times, end_before) - samples_.times.begin();
      }
      for (size_t step = 0; step < bounds.spans.size(); ++step) {
        const SampleSpan span = bounds.spans[step];
        counts_.queryable[call.first_step + step] += weight(span.first, span.end);
        if (stream_.counted_ == Counted::kSubqueryWindows) continue;
        counts_.read[call.first_step + step] += weight(std::max(span.first, read_until), span.end);
        read_until = span.end;
      }
    }

    const WindowStream& stream_;
    WorkerContext& worker_;
    const std::unique_ptr<RangeInputReader> input_;
    WindowBoundsCache cache_;
    SeriesSamples samples_;
    Buffer<double> scratch_;
    StepColumn part_;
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

void WindowedSeries::Repeat(double value, StepRun run) const {
  const std::span<double> values = out.values;
  std::ranges::fill(values.first(run.first), kAbsent);
  FillColumn(values.subspan(run.first, run.size()), value);
  std::ranges::fill(values.subspan(run.end), kAbsent);
  constant_run = run;
}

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
