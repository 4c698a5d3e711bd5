#include "http/envelope.h"

#include <string>

#include "base/text.h"

namespace millrace {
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

}  // namespace

Response ApiSuccess(std::string_view data) {
  return {200, "application/json", Cat(R"({"status":"success","data":)", data, "}")};
}

Response ApiError(const absl::Status& status) {
  const ApiErrorKind kind = KindOf(status.code());
  return {kind.status, "application/json",
          Cat(R"({"status":"error","errorType":")", kind.type, R"(","error":)",
              Quote(std::string(status.message())), "}")};
}

}  // namespace millrace
