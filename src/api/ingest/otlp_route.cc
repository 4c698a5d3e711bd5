#include "api/ingest/otlp_route.h"

#include "api/ingest/write_route.h"
#include "base/log.h"
#include "base/text.h"
#include "base/text_scan.h"
#include "otlp/replies.h"

namespace millrace::api {
namespace {

constexpr std::string_view kOtlpJson = "application/json";
constexpr std::string_view kOtlpProtobuf = "application/x-protobuf";

// Any error of the store gets 503. OTLP's senders retry that, and drop their data on a 500.
int HttpStatusOfExport(const absl::Status& status) {
  if (status.ok()) return 200;
  if (absl::IsInvalidArgument(status)) return 400;
  return absl::IsOutOfRange(status) ? 413 : 503;
}

absl::StatusCode CodeOfHttpStatus(int status) {
  if (status == 401) return absl::StatusCode::kUnauthenticated;
  if (status == 403) return absl::StatusCode::kPermissionDenied;
  if (status == 413) return absl::StatusCode::kResourceExhausted;
  return status >= 500 ? absl::StatusCode::kUnavailable : absl::StatusCode::kInvalidArgument;
}

http::Response InOtlpForm(const http::Response& failure, bool as_json) {
  const std::string_view cause = http::TrimAny(failure.body(), "\n");
  return failure.WithBody(as_json ? kOtlpJson : kOtlpProtobuf,
                          otlp::EncodeStatus(CodeOfHttpStatus(failure.status()), cause, as_json));
}

http::Response OtlpFailure(int http_status, const absl::Status& why, bool as_json) {
  const std::string cause(why.message());
  return InOtlpForm(http_status == 503 ? http::Response::TryAgain(cause)
                                       : http::Response::Text(http_status, cause),
                    as_json);
}

absl::Status CheckOtlpHeaders(std::string_view type, std::string_view encoding) {
  if (!EqualsIgnoreCase(type, kOtlpJson) && !EqualsIgnoreCase(type, kOtlpProtobuf)) {
    return absl::InvalidArgumentError(
        Cat("unknown Content-Type ", Quote(type), "; send ", kOtlpProtobuf, " or ", kOtlpJson));
  }
  if (encoding.empty() || EqualsIgnoreCase(encoding, "gzip") ||
      EqualsIgnoreCase(encoding, "identity")) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      Cat("unknown Content-Encoding ", Quote(encoding), "; send gzip, or none"));
}

}  // namespace

http::Response AsOtlpFailure(const http::RequestView& request, const http::Response& rejection) {
  return InOtlpForm(rejection,
                    EqualsIgnoreCase(http::MediaType(request.header("Content-Type")), kOtlpJson));
}

void OtlpRoute::Export(tenancy::TenantAppender& sink, const http::RequestView& request,
                       http::ResponseWriter& writer) {
  const std::string_view type = http::MediaType(request.header("Content-Type"));
  const std::string_view encoding = request.header("Content-Encoding");
  const bool is_json = EqualsIgnoreCase(type, kOtlpJson);
  const storage::WriteClient sender = {storage::IngestProtocol::kOtlp, request.client,
                                       sink.account_name()};
  if (const absl::Status known = CheckOtlpHeaders(type, encoding); !known.ok()) {
    Record(sender, {.status = known});
    return writer.Reply(OtlpFailure(415, known, is_json));
  }
  const otlp::ExportRequest sent = {.body = request.body,
                                    .is_json = is_json,
                                    .is_gzip = EqualsIgnoreCase(encoding, "gzip"),
                                    .tenant = TenantOfWrite(request),
                                    .thread = request.thread};
  receiver_.Export(sent, sink, [this, sender, is_json, &writer](const otlp::ExportResult& result) {
    Record(sender, result.written);
    const absl::Status& status = result.written.status;
    if (!status.ok()) return writer.Reply(OtlpFailure(HttpStatusOfExport(status), status, is_json));
    writer.Reply({200, is_json ? kOtlpJson : kOtlpProtobuf, otlp::EncodeResponse(result, is_json)});
  });
}

void OtlpRoute::Record(const storage::WriteClient& sender, const storage::WriteResult& result) {
  stats_.Record(sender, result);
  if (result.status.ok() && result.rejections.total() == 0) return;
  if (wait_log_.Note(sender.client, result.status)) return;
  const bool failed =
      HttpStatusOfExport(result.status) == 503 && !storage::IsTenantWait(result.status);
  const auto suppressed = (failed ? failure_log_ : rejection_log_).Admit();
  if (!suppressed) return;
  Log(failed ? LogLevel::kError : LogLevel::kWarn,
      failed ? "cannot store an OTLP request" : "refused an OTLP request, or a part of it",
      {{"client", sender.client},
       {"err", result.status.ok() ? result.rejections.first_few().front().message
                                  : std::string(result.status.message())},
       {"suppressed", *suppressed}});
}

}  // namespace millrace::api
