#include "api/ingest/write_route.h"

#include <optional>
#include <string>
#include <utility>

#include "api/parameters.h"
#include "base/log.h"
#include "base/text.h"
#include "base/text_scan.h"

namespace millrace::api {
namespace {

// Only the Content-Type tells remote write 1.0 from 2.0.
std::optional<remote::WriteProtocol> ProtocolOf(std::string_view content_type) {
  if (content_type.empty()) return remote::WriteProtocol::kVersion1;
  if (!EqualsIgnoreCase(http::MediaType(content_type), "application/x-protobuf"))
    return std::nullopt;
  const std::string_view message = http::MediaTypeParameter(content_type, "proto");
  if (message.empty() || message == "prometheus.WriteRequest")
    return remote::WriteProtocol::kVersion1;
  if (message == "io.prometheus.write.v2.Request") return remote::WriteProtocol::kVersion2;
  return std::nullopt;
}

std::optional<remote::BodyEncoding> EncodingOf(std::string_view content_encoding) {
  if (content_encoding.empty() || EqualsIgnoreCase(content_encoding, "snappy")) {
    return remote::BodyEncoding::kSnappy;
  }
  if (EqualsIgnoreCase(content_encoding, "zstd")) return remote::BodyEncoding::kZstd;
  return std::nullopt;
}

http::Response UnknownContentType(std::string_view sent) {
  return http::Response::Text(415, Cat("unknown Content-Type ", Quote(sent),
                                       "; send application/x-protobuf, for remote write 2.0 with "
                                       ";proto=io.prometheus.write.v2.Request"));
}

http::Response UnknownContentEncoding(std::string_view sent) {
  return http::Response::Text(
      415, Cat("unknown Content-Encoding ", Quote(sent), "; send snappy or zstd"));
}

http::Response ResponseTo(const storage::WriteResult& result, bool is_vmagent) {
  if (absl::IsInvalidArgument(result.status)) {
    return http::Response::Text(400, std::string(result.status.message()));
  }
  // Any error of the store gets 503, so that the client keeps the batch and retries.
  if (!result.status.ok()) return http::Response::TryAgain(std::string(result.status.message()));
  if (result.rejections.total() == 0) return http::Response(204);
  // vmagent gets 409, because after a 400 it stops using zstd.
  return http::Response::Text(is_vmagent ? 409 : 400, result.rejections.Describe());
}

}  // namespace

void RecordRefusedRequest(storage::WriteStats& stats, const storage::WriteClient& sender,
                          const http::Response& rejection) {
  absl::StatusCode code = absl::StatusCode::kInvalidArgument;
  if (rejection.status() == 401 || rejection.status() == 403)
    code = absl::StatusCode::kPermissionDenied;
  if (rejection.status() >= 500) code = absl::StatusCode::kUnavailable;
  std::string_view body = rejection.body();
  stats.RecordFailure(sender, {code, ToAbsl(TakeUntil(body, '\n'))});
}

std::string_view TenantOfWrite(const http::RequestView& request) {
  return request.tenants.size() == 1 ? std::string_view(request.tenants.front()) : "";
}

struct WriteRoute::Client {
  std::string_view address;  // Valid until the reply is sent.
  bool wants_counts = false;
  bool is_vmagent = false;
};

void WriteRoute::Write(tenancy::TenantAppender& sink, const http::RequestView& request,
                       http::ResponseWriter& writer) {
  const std::string_view content_type = request.header("Content-Type");
  const std::string_view content_encoding = request.header("Content-Encoding");
  const std::optional<remote::WriteProtocol> protocol = ProtocolOf(content_type);
  const std::optional<remote::BodyEncoding> encoding = EncodingOf(content_encoding);
  const Client client = {
      .address = request.client,
      .wants_counts = protocol == remote::WriteProtocol::kVersion2,
      .is_vmagent = !request.header("X-VictoriaMetrics-Remote-Write-Version").empty()};
  const storage::WriteClient sender = {storage::IngestProtocol::kRemoteWrite, client.address,
                                       sink.account_name()};
  const auto refuse = [&](http::Response rejection) {
    RecordRefusedRequest(stats_, sender, rejection);
    Answer(client, {}, std::move(rejection), writer);
  };
  if (!protocol) return refuse(UnknownContentType(content_type));
  if (!encoding) return refuse(UnknownContentEncoding(content_encoding));

  std::unique_ptr<remote::WriteDecoder>& decoder = decoders_[request.thread];
  if (decoder == nullptr) decoder = std::make_unique<remote::WriteDecoder>(limits_);
  const absl::StatusOr<storage::WriteBatch*> batch =
      decoder->Decode(request.body, *encoding, *protocol);
  if (batch.ok()) {
    storage::RecordingAppender recording(sink, stats_, sender);
    recording.Write(**batch, [this, client, &writer](const storage::WriteResult& result) {
      Answer(client, result, ResponseTo(result, client.is_vmagent), writer);
    });
  } else if (absl::IsUnavailable(batch.status())) {
    refuse(http::Response::TryAgain(std::string(batch.status().message())));
  } else {
    refuse(http::Response::Text(400, std::string(batch.status().message())));
  }
  decoder->Trim();
}

void WriteRoute::Answer(const Client& client, const storage::WriteResult& result,
                        http::Response response, http::ResponseWriter& writer) {
  const bool failed = response.status() >= 500 && !storage::IsTenantWait(result.status);
  if (client.wants_counts) {
    response.AddHeader("X-Prometheus-Remote-Write-Samples-Written", result.floats);
    response.AddHeader("X-Prometheus-Remote-Write-Histograms-Written", result.histograms);
    response.AddHeader("X-Prometheus-Remote-Write-Exemplars-Written", result.exemplars);
  }
  if (response.status() != 204 && !wait_log_.Note(client.address, result.status)) {
    if (const auto suppressed = (failed ? failure_log_ : rejection_log_).Admit()) {
      std::string_view causes = response.body();
      Log(failed ? LogLevel::kError : LogLevel::kWarn,
          failed ? "cannot store a write" : "refused a write, or a part of it",
          {{"client", client.address},
           {"status", response.status()},
           {"err", TakeUntil(causes, '\n')},
           {"suppressed", *suppressed}});
    }
  }
  writer.Reply(response);
}

void WriteRoute::AnswerGet(const http::RequestView& request, http::ResponseWriter& writer) {
  const absl::StatusOr<Parameters> parameters = Parameters::FromQuery(request);
  if (parameters.ok() && !parameters->Get("get_vm_proto_version").empty()) {
    return writer.Reply({200, "text/plain; charset=utf-8", "1"});
  }
  const http::Response rejection = http::RefuseWriteMethod(request.method);
  RecordRefusedRequest(
      stats_, {storage::IngestProtocol::kRemoteWrite, request.client, TenantOfWrite(request)},
      rejection);
  Answer({.address = request.client}, {}, rejection, writer);
}

bool WriteRoute::HasRemoteWriteHeaders(const http::RequestView& request) {
  return !request.header("X-Prometheus-Remote-Write-Version").empty() ||
         !request.header("X-VictoriaMetrics-Remote-Write-Version").empty();
}

}  // namespace millrace::api
