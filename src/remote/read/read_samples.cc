#include <atomic>
#include <limits>

#include "base/mutex.h"
#include "base/text.h"
#include "remote/read/read_output.h"
#include "remote/read/read_sample_encoder.h"
#include "remote/read/read_wire.h"

namespace millrace::remote {
namespace {

constexpr size_t kMaxSnappyBytes = std::numeric_limits<uint32_t>::max();
// How much work is done between checks of the deadline, the limits and other workers' errors. A
// sample counts as 1.
constexpr size_t kWorkPerCheck = 16 << 10;
constexpr size_t kWorkPerSeries = 32;

absl::Status ReplyIsTooLong() {
  return absl::OutOfRangeError(
      "the reply passes the 4 GiB that a snappy block can hold; ask for streamed chunks");
}

struct ReplyPart {
  SnappyPiece piece;
  MemoryReservation reservation;
};

// Encodes one query's series into parts of a fixed number of series. Thread-safe.
class ResultJob {
 public:
  ResultJob(const storage::SeriesSet& set, const ReadLimits& limits,
            const storage::ReadContext& context)
      : set_(set),
        limits_(limits),
        context_(context),
        series_per_part_(std::clamp<size_t>(set.size() / 32, 16, 4096)) {}

  size_t part_count() const { return (set_.size() + series_per_part_ - 1) / series_per_part_; }
  // Once every Work() has returned.
  absl::Status status() {
    const MutexLock lock(mutex_);
    return status_;
  }

  // Fills parts that no other call has taken, until none is left or one has failed.
  void Work(std::span<ReplyPart> parts) {
    std::unique_ptr<storage::SeriesIterator> iter;
    size_t expected_bytes = 0;
    for (size_t i = next_part_++; i < parts.size() && !failed_; i = next_part_++) {
      if (iter == nullptr) iter = set_.NewIterator();
      // Fill a local part, because neighbouring parts share cache lines.
      ReplyPart part{.reservation = MemoryReservation(context_.memory)};
      part.piece.elements.reserve(expected_bytes);
      if (absl::Status status = Fill(i * series_per_part_, *iter, part); !status.ok()) {
        const MutexLock lock(mutex_);
        status_.Update(status);
        failed_ = true;
      }
      expected_bytes = part.piece.elements.size() * 9 / 8;
      parts[i] = std::move(part);
    }
  }

 private:
  // What a worker has done since its last check.
  struct Progress {
    size_t series = 0;
    size_t samples = 0;
  };

  absl::Status Fill(size_t first, storage::SeriesIterator& iter, ReplyPart& part) {
    SampleEncoder encoder(part.piece);
    Progress progress;
    for (size_t i = first; i < std::min(first + series_per_part_, set_.size()); ++i) {
      MR_TRY(iter.Seek(i));
      ++progress.series;
      for (bool begun = false;; begun = true) {
        if (progress.samples + progress.series * kWorkPerSeries >= kWorkPerCheck) {
          MR_TRY(Check(std::exchange(progress, {}), part));
        }
        MR_ASSIGN(const storage::SampleBatchView batch, iter.Next());
        if (batch.empty()) {
          if (begun) encoder.EndSeries();
          break;
        }
        if (!begun) encoder.BeginSeries(iter.labels());
        encoder.Append(batch);
        progress.samples += batch.size();
      }
    }
    return Check(progress, part);
  }

  absl::Status Check(Progress progress, ReplyPart& part) {
    if (failed_) return absl::CancelledError("another part of the read failed");
    if (limits_.max_samples != 0 && (samples_ += progress.samples) > limits_.max_samples) {
      return absl::OutOfRangeError(Cat("the query is over the limit of ", limits_.max_samples,
                                       " samples (--storage.remote.read-sample-limit)"));
    }
    if (part.piece.raw_size > kMaxSnappyBytes) return ReplyIsTooLong();
    MR_TRY(part.reservation.GrowTo(part.piece.elements.capacity()));
    return context_.Check();
  }

  const storage::SeriesSet& set_;
  const ReadLimits& limits_;
  const storage::ReadContext& context_;
  const size_t series_per_part_;
  std::atomic<size_t> next_part_ = 0;
  std::atomic<uint64_t> samples_ = 0;
  std::atomic<bool> failed_ = false;
  Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);  // The first error.
};

}  // namespace

absl::Status SendSamples(const storage::Queryable& source, const ReadRequest& request,
                         const ReadLimits& limits, const storage::ReadContext& context,
                         Executor& workers, ReplyOutput& output) {
  std::vector<ReplyPart> reply;
  size_t raw_size = 0;
  for (const ReadQuery& query : request.queries) {
    MR_TRY(context.Check());
    MR_ASSIGN(const auto series, source.Select(query.selector, query.range, context));
    ResultJob job(*series, limits, context);
    const size_t header = reply.size();  // The part for the result's tag and length.
    reply.resize(header + 1 + job.part_count());
    const std::span<ReplyPart> parts = std::span(reply).subspan(header + 1);
    ParallelFor(workers, std::min(parts.size(), workers.concurrency()),
                [&](size_t) { job.Work(parts); });
    MR_TRY(job.status());

    size_t size = 0;
    for (const ReplyPart& part : parts) size += part.piece.raw_size;
    char field[kMaxFieldHeadBytes];
    reply[header].piece.PutLiteral({field, StoreFieldHead(field, 1, size)});
    raw_size += NestedFieldSize(size);
    if (raw_size > kMaxSnappyBytes) return ReplyIsTooLong();
  }

  char preamble[kMaxVarintBytes];
  MR_TRY(output.Write({preamble, StoreVarint(preamble, raw_size)}));
  for (ReplyPart& held : reply) {
    const ReplyPart part = std::move(held);  // Frees the reply as it is sent.
    MR_TRY(output.Write(part.piece.elements.view()));
  }
  return absl::OkStatus();
}

}  // namespace millrace::remote
