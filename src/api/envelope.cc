#include "api/envelope.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/text.h"

namespace millrace::api {
namespace {

struct ApiErrorKind {
  int status;
  std::string_view type;
};

ApiErrorKind KindOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
      return {400, "bad_data"};
    case absl::StatusCode::kNotFound:
      return {404, "not_found"};
    case absl::StatusCode::kOutOfRange:
      return {422, "execution"};
    case absl::StatusCode::kCancelled:
      return {499, "canceled"};
    case absl::StatusCode::kUnavailable:
      return {500, "unavailable"};
    case absl::StatusCode::kDeadlineExceeded:
      return {503, "timeout"};
    default:
      return {500, "internal"};
  }
}

http::Response ErrorResponse(ApiErrorKind kind, std::string_view message) {
  return {kind.status, "application/json", ErrorEnvelope(kind.type).Text("error", message).json()};
}

}  // namespace

std::string AnnotationsJson(std::string_view kind, std::span<const std::string> all) {
  constexpr size_t kMaxShown = 10;
  const auto first = all.first(std::min(all.size(), kMaxShown));
  std::vector<std::string> shown(first.begin(), first.end());
  if (all.size() > kMaxShown) {
    shown.push_back(Cat(all.size() - kMaxShown, " more ", kind, " annotations omitted"));
  }
  return JsonList(shown, JsonString);
}

std::string SuccessClosing(std::span<const std::string> warnings,
                           std::span<const std::string> infos) {
  JsonObject rest;
  if (!warnings.empty()) rest.Json("warnings", AnnotationsJson("warning", warnings));
  if (!infos.empty()) rest.Json("infos", AnnotationsJson("info", infos));
  return warnings.empty() && infos.empty() ? "}" : "," + rest.json().substr(1);
}

std::string SuccessJson(std::string_view data) { return Cat(kSuccessOpening, data, "}"); }

http::Response ApiSuccess(std::string_view data) {
  return {200, "application/json", SuccessJson(data)};
}

JsonObject ErrorEnvelope(std::string_view type) {
  return JsonObject().Text("status", "error").Text("errorType", type);
}

http::Response ApiError(const absl::Status& status) {
  return ErrorResponse(KindOf(status.code()), std::string(status.message()));
}

std::string_view ApiErrorType(absl::StatusCode code) { return KindOf(code).type; }

http::Response ApiBusy(std::string_view why) {
  http::Response response = ErrorResponse({503, "unavailable"}, why);
  response.AddHeader("Retry-After", "1");
  return response;
}

}  // namespace millrace::api
