#include "api/read/read_route.h"

#include <string>

#include "base/log.h"
#include "base/machine.h"
#include "model/regex_scope.h"
#include "storage/deltas/delta_totals.h"

namespace millrace::api {
namespace {

http::Response HeadOf(remote::ReadForm form) {
  if (form == remote::ReadForm::kStreamedChunks) {
    return {200, "application/x-streamed-protobuf; proto=prometheus.ChunkedReadResponse", ""};
  }
  http::Response head(200, "application/x-protobuf", "");
  head.AddHeader("Content-Encoding", "snappy");
  return head;
}

http::Response ReadFailure(const absl::Status& status) {
  const std::string message(status.message());
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return http::Response::Text(400, message);
    case absl::StatusCode::kDeadlineExceeded:
      return http::Response::TryAgain(message + " (--query.timeout)");
    case absl::StatusCode::kCancelled:
    case absl::StatusCode::kUnavailable:
      return http::Response::TryAgain(message);
    default:
      return http::Response::Text(500, message);
  }
}

}  // namespace

ReadRoute::ReadRoute(const ReadOptions& options, const QueryLimits& query_limits)
    : options_(options),
      query_limits_(query_limits),
      helpers_("read-helper", UsableCores()),
      readers_("read", {options.concurrency, options.max_waiting},
               "too many reads are waiting (--storage.remote.read-queue-limit)") {}

void ReadRoute::Read(const StoreView& source, const http::RequestView& request,
                     http::ResponseWriter& writer) {
  const absl::Status queued = readers_.Post(
      source.requester(),
      [this, source, &writer, body = std::string(request.body), client = request.client,
       as_stored = request.header(remote::kAsStoredHeader) == "true",
       context = query_limits_.NewContext(writer)](size_t) {
        Run(source, body, as_stored, context, client, writer);
      });
  if (queued.ok()) return;
  LogFailure(queued, request.client);
  writer.Reply(ReadFailure(queued));
}

void ReadRoute::Run(const StoreView& source, std::string_view body, bool as_stored,
                    storage::ReadContext context, std::string_view client,
                    http::ResponseWriter& writer) {
  MemoryBudget memory = source.Limit(query_limits_).NewBudget();
  context.memory = &memory;
  const RegexScope regexes(&memory, [&context] { return context.Check(); });
  bool started = false;
  const absl::Status status = [&]() -> absl::Status {
    MR_TRY(context.Check());
    MR_ASSIGN(const remote::ReadRequest request, remote::DecodeReadRequest(body, options_.limits));
    const http::Response head = HeadOf(request.form);
    const auto write = [&](std::string_view bytes) {
      started = true;
      return writer.Stream(head, bytes, context.deadline);
    };
    const PinnedView stored = source.Pin();
    const storage::DeltaTotals totals(*stored);
    remote::ReadLimits limits = options_.limits;
    limits.send_start_times |= as_stored;
    MR_TRY(remote::AnswerRead(as_stored ? *stored : totals, request, limits, context, helpers_,
                              write));
    return started ? absl::OkStatus() : write("");
  }();
  if (status.ok()) return writer.EndStream();
  LogFailure(status, client);
  if (started) return writer.Abort();
  writer.Reply(ReadFailure(status));
}

void ReadRoute::LogFailure(const absl::Status& status, std::string_view client) {
  if (absl::IsCancelled(status)) {
    return Log(LogLevel::kDebug, "a read was cancelled", {{"client", client}});
  }
  if (const auto suppressed = failure_log_.Admit()) {
    Log(absl::IsDataLoss(status) ? LogLevel::kError : LogLevel::kWarn, "a read failed",
        {{"client", client}, {"err", status}, {"suppressed", *suppressed}});
  }
}

}  // namespace millrace::api
