#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"
#include "http/net/message.h"
#include "model/time.h"

namespace millrace::api {

// A request's decoded parameters, interpreted as in Prometheus's API. An empty value counts as
// absent. Errors are InvalidArgument, and name the parameter.
class Parameters {
 public:
  static absl::StatusOr<Parameters> FromQuery(const http::RequestView& request);
  // In Prometheus's order: first a URL-encoded body, then the query string, then a multipart body.
  static absl::StatusOr<Parameters> FromFormAndQuery(const http::RequestView& request);

  // Rejects any other name, but for those of api/tenants/scope_parameters.h. For routes where a
  // misspelled name would change what is stored or fetched.
  absl::Status AllowOnly(std::initializer_list<std::string_view> names) const;

  // For routes that delete data, where an ignored parameter could widen the delete. Rejects unknown
  // names, empty values, a repeated name that does not end in "[]", and a body that is not a form.
  static absl::StatusOr<Parameters> Strictly(const http::RequestView& request,
                                             std::initializer_list<std::string_view> names);

  // The first value.
  std::string_view Get(std::string_view name) const;
  std::vector<std::string_view> GetAll(std::string_view name) const;

  // Unix seconds, or RFC 3339.
  absl::StatusOr<Timestamp> GetTime(std::string_view name, Timestamp if_absent) const;
  // False if absent.
  absl::StatusOr<bool> GetBool(std::string_view name) const;

 private:
  absl::Status Add(std::string_view encoded);

  std::vector<std::pair<std::string, std::string>> pairs_;
};

// Puts the parameter's name before an error.
absl::Status InParameter(std::string_view name, const absl::Status& status);
// InvalidArgument, with the parameter's name before `cause`.
absl::Status BadParameter(std::string_view name, std::string_view cause);
template <typename T>
absl::StatusOr<T> InParameter(std::string_view name, absl::StatusOr<T> value) {
  if (value.ok()) return value;
  return InParameter(name, value.status());
}

// Unix seconds, or RFC 3339.
std::optional<Timestamp> ParseApiTime(std::string_view text);

// Replaces each %XX by its byte.
absl::StatusOr<std::string> PercentDecode(std::string_view text);

}  // namespace millrace::api
