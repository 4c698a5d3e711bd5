#include <deque>

#include "remote/read/chunk_framer.h"
#include "remote/read/read_output.h"

namespace millrace::remote {
namespace {

// A run of series is sized to give kRunBytes. One that gives far more pauses at kPauseBytes.
constexpr size_t kRunBytes = 256 << 10;
constexpr size_t kPauseBytes = 1 << 20;
constexpr size_t kFirstRunSeries = 16;
constexpr size_t kMaxRunSeries = 4096;
constexpr size_t kMaxRunsAhead = 16;
constexpr size_t kBatchesPerCheck = 256;

// Encodes a run of series, and can pause anywhere in it.
class RunEncoder {
 public:
  RunEncoder(const storage::SeriesSet& set, size_t query_index, const ReadLimits& limits,
             const storage::ReadContext& context)
      : context_(context),
        iter_(set.NewIterator()),
        framer_(query_index, limits.max_frame_bytes,
                limits.send_start_times ? ChunkStarts::kKept : ChunkStarts::kDropped),
        reservation_(context.memory) {}

  bool done() const { return next_ == end_; }

  void Start(size_t first, size_t count) {
    next_ = first;
    end_ = first + count;
    run_series_ = count;
    run_bytes_ = 0;
  }

  // Encodes until the run ends or about kPauseBytes are buffered. For the run that is sent next,
  // the open frame does not count, so that it always makes progress.
  void Fill(bool is_next_out) {
    if (status_.ok()) status_ = Encode(is_next_out);
  }

  absl::Status Drain(ReplyOutput& output) {
    MR_TRY(status_);
    MR_TRY(output.Write(framer_.frames()));
    run_bytes_ += framer_.frames().size();
    framer_.ClearFrames();
    return absl::OkStatus();
  }

  // Buffers that grew for a huge frame are not kept.
  bool IsWorthReusing() const { return framer_.capacity() <= 2 * kPauseBytes; }

  // How many series like those of the finished run would give kRunBytes.
  size_t FittingRunSeries() const {
    const size_t fitting = run_series_ * kRunBytes / (run_bytes_ + 1);
    return std::clamp<size_t>(fitting, 1, std::min(run_series_ * 8, kMaxRunSeries));
  }

 private:
  absl::Status Encode(bool is_next_out) {
    for (size_t batches = 0; !done(); ++batches) {
      if ((is_next_out ? framer_.frames().size() : framer_.held_bytes()) >= kPauseBytes) break;
      if (batches % kBatchesPerCheck == 0) MR_TRY(context_.Check());
      if (!std::exchange(in_series_, true)) MR_TRY(iter_->Seek(next_));
      MR_ASSIGN(const storage::SampleBatchView batch, iter_->Next());
      if (batch.empty()) {
        framer_.EndSeries();
        in_series_ = false;
        ++next_;
      } else {
        framer_.Append(iter_->labels(), batch);
      }
      MR_TRY(reservation_.GrowTo(framer_.capacity()));
    }
    return absl::OkStatus();
  }

  const storage::ReadContext& context_;
  const std::unique_ptr<storage::SeriesIterator> iter_;
  ChunkFramer framer_;
  MemoryReservation reservation_;
  absl::Status status_;
  size_t next_ = 0;
  size_t end_ = 0;
  bool in_series_ = false;
  size_t run_series_ = 0;
  size_t run_bytes_ = 0;
};

// Writes the frames of one query, in the order of its series.
absl::Status StreamChunks(const storage::SeriesSet& set, size_t query_index,
                          const ReadLimits& limits, const storage::ReadContext& context,
                          Executor& workers, ReplyOutput& output) {
  const size_t max_runs = std::min(4 * workers.concurrency(), kMaxRunsAhead);
  std::deque<std::unique_ptr<RunEncoder>> busy;  // In the order of their series.
  std::vector<std::unique_ptr<RunEncoder>> idle;
  size_t run_series = kFirstRunSeries;
  for (size_t next = 0; next < set.size() || !busy.empty();) {
    while (busy.size() < max_runs && next < set.size()) {
      if (idle.empty()) {
        idle.push_back(std::make_unique<RunEncoder>(set, query_index, limits, context));
      }
      const size_t count = std::min(run_series, set.size() - next);
      idle.back()->Start(std::exchange(next, next + count), count);
      busy.push_back(std::move(idle.back()));
      idle.pop_back();
    }
    ParallelFor(workers, busy.size(), [&](size_t run) { busy[run]->Fill(run == 0); });
    while (!busy.empty()) {
      MR_TRY(busy.front()->Drain(output));
      if (!busy.front()->done()) break;
      run_series = busy.front()->FittingRunSeries();
      if (busy.front()->IsWorthReusing()) idle.push_back(std::move(busy.front()));
      busy.pop_front();
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SendChunks(const storage::Queryable& source, const ReadRequest& request,
                        const ReadLimits& limits, const storage::ReadContext& context,
                        Executor& workers, ReplyOutput& output) {
  for (size_t i = 0; i < request.queries.size(); ++i) {
    MR_TRY(context.Check());
    MR_ASSIGN(const auto series,
              source.Select(request.queries[i].selector, request.queries[i].range, context));
    MR_TRY(StreamChunks(*series, i, limits, context, workers, output));
  }
  return absl::OkStatus();
}

}  // namespace millrace::remote
