#include "otlp/replies.h"

#include "otlp/wire.h"

namespace millrace::otlp {
namespace {

// Both Status and ExportMetricsPartialSuccess are a number and a text. A client fails on a string
// that is not UTF-8, and a cause may quote a name that was cut short.
std::string NumberAndText(uint64_t number, std::string_view text) {
  ByteBuffer out;
  PutVarint(out, VarintTag(1));
  PutVarint(out, number);
  PutVarint(out, BytesTag(2));
  PutString(out, IsValidUtf8(text) ? text : Quote(text));
  return std::string(out.view());
}

}  // namespace

std::string EncodeResponse(const ExportResult& result, bool as_json) {
  if (result.written.rejections.total() == 0) return as_json ? "{}" : "";
  std::string causes = result.written.rejections.Describe();
  causes.pop_back();
  if (as_json) {
    return Cat(R"({"partialSuccess":{"rejectedDataPoints":")", result.rejected_points,
               R"(","errorMessage":)", Quote(causes), "}}");
  }
  ByteBuffer out;
  PutVarint(out, BytesTag(1));
  PutString(out, NumberAndText(result.rejected_points, causes));
  return std::string(out.view());
}

std::string EncodeStatus(absl::StatusCode code, std::string_view message, bool as_json) {
  if (!as_json) return NumberAndText(static_cast<uint64_t>(code), message);
  return Cat(R"({"code":)", static_cast<int>(code), R"(,"message":)", Quote(message), "}");
}

absl::Status DecodeStatus(std::string_view encoded) {
  auto code = absl::StatusCode::kUnknown;
  std::string_view message;
  for (FieldReader fields(encoded); fields.Next();) {
    if (fields.tag() == VarintTag(1)) code = static_cast<absl::StatusCode>(fields.number());
    if (fields.tag() == BytesTag(2)) message = fields.bytes();
  }
  return {code, ToAbsl(message)};
}

}  // namespace millrace::otlp
