#include "promql/engine/vector_stream.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>

namespace millrace::promql {
namespace {

class MappedStream final : public DerivedStream {
 public:
  MappedStream(EvaluationScope& frame, VectorPtr input, RowFunction function)
      : DerivedStream(frame, std::move(input)), function_(std::move(function)) {}

  std::unique_ptr<VectorReader> NewReader(WorkerContext& worker) const override {
    return std::make_unique<Reader>(input().NewReader(worker), function_, worker);
  }

 private:
  class Reader final : public VectorReader {
   public:
    Reader(std::unique_ptr<VectorReader> input, const RowFunction& function, WorkerContext& worker)
        : input_(std::move(input)), function_(function), worker_(worker) {}

    absl::Status Read(size_t index, VectorRow& row) override {
      MR_TRY(input_->Read(index, row));
      // Steps may share a histogram, which the function may replace by one for each.
      const size_t bytes = row.column.bytes();
      MR_TRY(worker_.CoverRow(bytes));
      MR_TRY(worker_.Progress(bytes / sizeof(double)));
      return function_(row, worker_);
    }

   private:
    const std::unique_ptr<VectorReader> input_;
    const RowFunction& function_;
    WorkerContext& worker_;
  };

  const RowFunction function_;
};

class PieceScan {
 public:
  PieceScan(const VectorStream& stream,
            absl::FunctionRef<std::unique_ptr<PieceConsumer>()> new_consumer)
      : stream_(stream),
        new_consumer_(new_consumer),
        rows_per_piece_(RowsPerPiece(stream)),
        done_((stream.size() + rows_per_piece_ - 1) / rows_per_piece_) {}

  absl::Status Run() {
    Executor* const helpers = stream_.frame().evaluation.options().helpers;
    if (helpers == nullptr || done_.size() < 2) {
      RunWorker();
    } else {
      ParallelFor(*helpers, std::min(done_.size(), helpers->concurrency()),
                  [this](size_t) { RunWorker(); });
    }
    return error_;
  }

 private:
  // A piece is worth waking a thread for. Each must be merged too, which may cost as much as all
  // its rows, so pieces grow in size as much as in number. A power of two shares out evenly.
  static size_t RowsPerPiece(const VectorStream& stream) {
    constexpr double kMinWork = 1 << 16;
    constexpr size_t kWorkOfLabels = 256;
    constexpr double kMaxPieces = 32;
    const double work =
        static_cast<double>(stream.size()) * (stream.work_per_row() + kWorkOfLabels);
    const double pieces = std::min(std::ceil(std::sqrt(work / kMinWork)), kMaxPieces);
    return stream.size() / std::bit_ceil(static_cast<size_t>(pieces)) + 1;
  }

  // A lane keeps its reader, and what that has cached, from piece to piece.
  void RunWorker() {
    if (next_piece_ >= done_.size()) return;
    WorkerContext worker(stream_.frame().evaluation);
    const std::unique_ptr<VectorReader> reader = stream_.NewReader(worker);
    VectorRow row;
    for (size_t piece = next_piece_++; piece < done_.size(); piece = next_piece_++) {
      std::unique_ptr<PieceConsumer> consumer = new_consumer_();
      absl::Status status = worker.CoverRow(stream_.steps() * sizeof(double));
      const size_t end = std::min((piece + 1) * rows_per_piece_, stream_.size());
      for (size_t i = piece * rows_per_piece_; i < end && status.ok(); ++i) {
        status = ReadRow(*reader, i, row, *consumer, worker);
      }
      worker.evaluation().NoteMemory();
      if (!Complete(piece, std::move(consumer), status, worker)) return;
    }
  }

  absl::Status ReadRow(VectorReader& reader, size_t index, VectorRow& row, PieceConsumer& consumer,
                       WorkerContext& worker) const {
    constexpr size_t kWorkOfRow = 64;
    MR_TRY(worker.Progress(kWorkOfRow + stream_.steps()));
    MR_TRY(reader.Read(index, row));
    return row.column.HasSamples() ? consumer.Add(index, row, worker) : absl::OkStatus();
  }

  // Commits every piece whose turn has come. Returns whether to go on.
  bool Complete(size_t piece, std::unique_ptr<PieceConsumer> consumer, const absl::Status& status,
                WorkerContext& worker) {
    const std::lock_guard lock(mutex_);
    done_[piece] = {std::move(consumer), status};
    for (; error_.ok() && committed_ < done_.size() && done_[committed_].consumer; ++committed_) {
      const DonePiece next = std::move(done_[committed_]);
      error_ = next.status.ok() ? next.consumer->Commit(worker) : next.status;
    }
    if (!status.ok() || !error_.ok()) next_piece_ = done_.size();
    return next_piece_ < done_.size();
  }

  struct DonePiece {
    std::unique_ptr<PieceConsumer> consumer;
    absl::Status status;
  };

  const VectorStream& stream_;
  const absl::FunctionRef<std::unique_ptr<PieceConsumer>()> new_consumer_;
  const size_t rows_per_piece_;
  std::atomic<size_t> next_piece_ = 0;

  std::mutex mutex_;
  std::vector<DonePiece> done_;
  size_t committed_ = 0;
  absl::Status error_;
};

}  // namespace

VectorPtr MapRows(VectorPtr input, RowFunction function) {
  EvaluationScope& frame = input->frame();
  return std::make_unique<MappedStream>(frame, std::move(input), std::move(function));
}

VectorPtr RepeatAtEveryStep(EvaluationScope& frame, VectorPtr input) {
  const auto repeat = [steps = frame.grid.count](VectorRow& row,
                                                 WorkerContext& worker) -> absl::Status {
    StepColumn& column = row.column;
    MR_TRY(worker.CoverRow(steps *
                           (sizeof(double) + column.histograms.size() * sizeof(HistogramPtr))));
    column.values.resize(steps, column.values[0]);
    if (!column.histograms.empty()) column.histograms.resize(steps, column.histograms[0]);
    return absl::OkStatus();
  };
  return std::make_unique<MappedStream>(frame, std::move(input), repeat);
}

absl::Status ScanInPieces(const VectorStream& stream,
                          absl::FunctionRef<std::unique_ptr<PieceConsumer>()> new_consumer) {
  return PieceScan(stream, new_consumer).Run();
}

}  // namespace millrace::promql
