#include "otlp/receiver.h"

#include <algorithm>

#include "base/clock.h"
#include "otlp/gunzip.h"
#include "otlp/json.h"
#include "otlp/request_decoder.h"

namespace millrace::otlp {

struct Receiver::Worker {
  Worker(const remote::WriteLimits& limits, int64_t lookback_ms) : decoder(limits, lookback_ms) {}

  size_t capacity_bytes() const {
    return decoder.capacity_bytes() + expanded.capacity() + protobuf.capacity();
  }

  RequestDecoder decoder;
  ByteBuffer expanded;
  ByteBuffer protobuf;
  // The minute and the count of failures for which the decoder remembers the metadata that it gave.
  std::pair<int64_t, uint64_t> metadata_epoch;
};

// The decoding thread counts the rejected points while another may finish the write. Whichever
// lets go of this last reports the result.
class Receiver::Outcome {
 public:
  Outcome(std::atomic<uint64_t>& failures, Done done)
      : failures_(failures), done_(std::move(done)) {}
  ~Outcome() {
    const storage::WriteResult& written = result.written;
    if (!written.status.ok()) ++failures_;
    // Points that a drop rule took are missing too, but they were accepted.
    result.rejected_points =
        std::min(result.rejected_points, samples_sent - written.floats - written.histograms);
    done_(result);
  }

  ExportResult result;
  size_t samples_sent = 0;  // With one for each invalid point.

 private:
  std::atomic<uint64_t>& failures_;
  Done done_;
};

Receiver::Receiver(const remote::WriteLimits& limits, int64_t lookback_ms,
                   const CurrentSettings& settings, size_t threads)
    : limits_(limits), lookback_ms_(lookback_ms), settings_(settings), workers_(threads) {}

Receiver::~Receiver() = default;

// For every copy of a request on its way to the WAL. The largest request can still run alone.
absl::Status Receiver::Reserve(size_t decoded_bytes, MemoryReservation& memory) const {
  constexpr size_t kMaxExpansion = 12;
  if (decoded_bytes > limits_.effective_bytes()) {
    return absl::OutOfRangeError(Cat("the request is over the limit of ", limits_.effective_bytes(),
                                     " bytes (--write.max-request-bytes)"));
  }
  if (limits_.memory == nullptr ||
      memory.GrowTo(std::min(kMaxExpansion * decoded_bytes, limits_.memory->limit())).ok())
    return absl::OkStatus();
  if (limits_.memory_rejections != nullptr) limits_.memory_rejections->Add();
  return absl::UnavailableError("memory is short for a request of this size (--memory.limit)");
}

absl::StatusOr<std::string_view> Receiver::ToProtobuf(const ExportRequest& request, Worker& worker,
                                                      MemoryReservation& memory) const {
  const auto reserve = [&](size_t bytes) { return Reserve(bytes, memory); };
  std::string_view body = request.body;
  if (request.is_gzip) {
    MR_TRY(Gunzip(body, limits_.effective_bytes(), reserve, worker.expanded));
    body = worker.expanded.view();
  } else if (LooksLikeGzip(body)) {
    return absl::InvalidArgumentError("the body is gzip, but Content-Encoding does not say so");
  }
  MR_TRY(reserve(body.size()));
  if (!request.is_json) return body;
  MR_TRY(JsonToProtobuf(body, worker.protobuf));
  return worker.protobuf.view();
}

void Receiver::Export(const ExportRequest& request, storage::Appender& sink, Done done) {
  constexpr size_t kMaxKeptBytes = 16 << 20;
  std::unique_ptr<Worker>& worker = workers_[request.thread];
  if (worker == nullptr) worker = std::make_unique<Worker>(limits_, lookback_ms_);
  // Metadata is given again each minute, and after a failure, which may have lost some.
  const std::pair epoch = {SystemClock().NowMs() / kMinuteMs, failures_.load()};
  if (std::exchange(worker->metadata_epoch, epoch) != epoch) worker->decoder.ForgetMetadata();

  const auto outcome = std::make_shared<Outcome>(failures_, std::move(done));
  const std::shared_ptr<const CurrentSettings::Version> settings = settings_.Get();
  MemoryReservation memory(limits_.memory);
  const absl::Status decoded = [&]() -> absl::Status {
    MR_ASSIGN(const std::string_view protobuf, ToProtobuf(request, *worker, memory));
    MR_ASSIGN(storage::WriteBatch* const batch,
              worker->decoder.Decode(protobuf, *settings, request.tenant));
    const size_t rows = batch->rows.size();
    const size_t invalid = batch->rejections.total();
    outcome->samples_sent = rows + invalid;
    sink.Write(*batch, [outcome](storage::WriteResult written) {
      outcome->result.written = std::move(written);
    });
    if (invalid > 0 || batch->rows.size() < rows)
      outcome->result.rejected_points = worker->decoder.CountMissingPoints();
    return absl::OkStatus();
  }();
  if (!decoded.ok()) outcome->result.written.status = limits_.BlameMemory(decoded);

  // Each thread may keep this much between requests, outside any reservation.
  const size_t shared = limits_.memory != nullptr ? limits_.memory->limit() / 32 : SIZE_MAX;
  if (worker->capacity_bytes() > std::min(kMaxKeptBytes, shared)) worker.reset();
}

}  // namespace millrace::otlp
