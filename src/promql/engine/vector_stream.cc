#include "promql/engine/vector_stream.h"
#include "base/mutex.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace millrace::promql {
namespace {

class MappedStream final : public VectorStream {
 public:
  MappedStream(EvaluationScope& scope, VectorPtr input, RowFunction function,
               bool keeps_columns = false)
      : VectorStream(scope),
        input_(std::move(input)),
        function_(std::move(function)),
        keeps_columns_(keeps_columns) {}

  size_t size() const override { return input_->size(); }
  size_t work_per_row() const override { return input_->work_per_row() + steps(); }
  absl::StatusOr<bool> IsDistinctWithoutMetadata() const override {
    return input_->IsDistinctWithoutMetadata();
  }

  std::unique_ptr<VectorReader> NewReader(WorkerContext& worker) const override {
    return std::make_unique<Reader>(*this, worker);
  }

 private:
  class Reader final : public VectorReader {
   public:
    Reader(const MappedStream& stream, WorkerContext& worker)
        : stream_(stream), input_(stream.input_->NewReader(worker)), worker_(worker) {}

    absl::Status Read(size_t index, VectorRow& row) override {
      MR_TRY(input_->Read(index, row));
      if (stream_.keeps_columns_) return stream_.function_(row, worker_);
      row.constant_run = {};
      // Steps may share one histogram, and the function may give each step its own copy.
      const size_t bytes = row.column.bytes();
      MR_TRY(worker_.ReserveRow(bytes));
      MR_TRY(worker_.Progress(bytes / sizeof(double)));
      return stream_.function_(row, worker_);
    }

   private:
    const MappedStream& stream_;
    const std::unique_ptr<VectorReader> input_;
    WorkerContext& worker_;
  };

  const VectorPtr input_;
  const RowFunction function_;
  const bool keeps_columns_;
};

class MorselScan {
 public:
  MorselScan(const VectorStream& stream,
             absl::FunctionRef<std::unique_ptr<MorselConsumer>()> new_consumer)
      : stream_(stream),
        new_consumer_(new_consumer),
        rows_per_morsel_(RowsPerMorsel(stream)),
        morsels_((stream.size() + rows_per_morsel_ - 1) / rows_per_morsel_),
        done_(morsels_) {}

  absl::Status Run() {
    Executor* const worker_pool = stream_.scope().evaluation.options().worker_pool;
    if (worker_pool == nullptr || morsels_ < 2) {
      RunWorker();
    } else {
      ParallelFor(*worker_pool, std::min(morsels_, worker_pool->concurrency()),
                  [this](size_t) { RunWorker(); });
    }
    const MutexLock lock(mutex_);
    return error_;
  }

 private:
  // A morsel must be large enough to be worth waking a thread. Merging it may cost as much as
  // reading it, so both the size and the number of morsels grow with the square root of the work.
  // The number is a power of two, which divides evenly among threads.
  static size_t RowsPerMorsel(const VectorStream& stream) {
    constexpr double kMinWork = 1 << 16;
    constexpr size_t kWorkOfLabels = 256;
    constexpr double kMaxMorsels = 32;
    const double work =
        static_cast<double>(stream.size()) * (stream.work_per_row() + kWorkOfLabels);
    const double morsels = std::min(std::ceil(std::sqrt(work / kMinWork)), kMaxMorsels);
    return stream.size() / std::bit_ceil(static_cast<size_t>(morsels)) + 1;
  }

  // A worker keeps its reader, and so the reader's caches, from one morsel to the next.
  void RunWorker() {
    if (next_morsel_ >= morsels_) return;
    WorkerContext worker(stream_.scope().evaluation);
    const std::unique_ptr<VectorReader> reader = stream_.NewReader(worker);
    VectorRow row;
    for (size_t morsel = next_morsel_++; morsel < morsels_; morsel = next_morsel_++) {
      std::unique_ptr<MorselConsumer> consumer = new_consumer_();
      absl::Status status = worker.ReserveRow(stream_.steps() * sizeof(double));
      const size_t end = std::min((morsel + 1) * rows_per_morsel_, stream_.size());
      for (size_t i = morsel * rows_per_morsel_; i < end && status.ok(); ++i) {
        status = ReadRow(*reader, i, row, *consumer, worker);
      }
      worker.evaluation().NoteMemory();
      if (!Complete(morsel, std::move(consumer), status, worker)) return;
    }
  }

  absl::Status ReadRow(VectorReader& reader, size_t index, VectorRow& row, MorselConsumer& consumer,
                       WorkerContext& worker) const {
    constexpr size_t kWorkOfRow = 64;
    MR_TRY(worker.Progress(kWorkOfRow + stream_.steps()));
    MR_TRY(reader.Read(index, row));
    const bool has_samples = !row.constant_run.empty() || row.column.HasSamples();
    return has_samples ? consumer.Add(index, row, worker) : absl::OkStatus();
  }

  // Records a finished morsel, and commits all finished ones that are next in order. Returns
  // whether the worker should take another.
  bool Complete(size_t morsel, std::unique_ptr<MorselConsumer> consumer, const absl::Status& status,
                WorkerContext& worker) {
    const MutexLock lock(mutex_);
    done_[morsel] = {std::move(consumer), status};
    for (; error_.ok() && committed_ < morsels_ && done_[committed_].consumer; ++committed_) {
      const DoneMorsel next = std::move(done_[committed_]);
      error_ = next.status.ok() ? next.consumer->Commit(worker) : next.status;
    }
    if (!status.ok() || !error_.ok()) next_morsel_ = morsels_;
    return next_morsel_ < morsels_;
  }

  struct DoneMorsel {
    std::unique_ptr<MorselConsumer> consumer;
    absl::Status status;
  };

  const VectorStream& stream_;
  const absl::FunctionRef<std::unique_ptr<MorselConsumer>()> new_consumer_;
  const size_t rows_per_morsel_;
  const size_t morsels_;
  std::atomic<size_t> next_morsel_ = 0;

  Mutex mutex_;
  std::vector<DoneMorsel> done_ ABSL_GUARDED_BY(mutex_);
  size_t committed_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status error_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

VectorPtr MapRows(VectorPtr input, RowFunction function) {
  EvaluationScope& scope = input->scope();
  return std::make_unique<MappedStream>(scope, std::move(input), std::move(function));
}

VectorPtr MapLabels(VectorPtr input, RowFunction function) {
  EvaluationScope& scope = input->scope();
  return std::make_unique<MappedStream>(scope, std::move(input), std::move(function),
                                        /*keeps_columns=*/true);
}

VectorPtr RepeatAtEveryStep(EvaluationScope& scope, VectorPtr input) {
  const auto repeat = [steps = scope.grid.count](VectorRow& row,
                                                 WorkerContext& worker) -> absl::Status {
    StepColumn& column = row.column;
    MR_TRY(worker.ReserveRow(steps *
                             (sizeof(double) + column.histograms.size() * sizeof(HistogramPtr))));
    column.values.resize(steps, column.values[0]);
    if (!column.histograms.empty()) column.histograms.resize(steps, column.histograms[0]);
    return absl::OkStatus();
  };
  return std::make_unique<MappedStream>(scope, std::move(input), repeat);
}

absl::Status ScanInMorsels(const VectorStream& stream,
                           absl::FunctionRef<std::unique_ptr<MorselConsumer>()> new_consumer) {
  return MorselScan(stream, new_consumer).Run();
}

}  // namespace millrace::promql
