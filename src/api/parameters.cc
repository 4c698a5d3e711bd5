#include "api/parameters.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <optional>
#include <set>

#include <absl/strings/numbers.h>

#include "api/multipart.h"
#include "api/tenants/scope_parameters.h"
#include "base/text.h"
#include "base/text_scan.h"
#include "base/time_text.h"

namespace millrace::api {
namespace {

absl::StatusOr<std::string> FormDecode(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  return PercentDecode(spaced);
}

// The fraction is rounded by itself, since seconds times 1,000 may not fit a double.
Timestamp SecondsToTimestamp(double seconds) {
  constexpr double kMaxSeconds = 9e15;
  if (std::abs(seconds) > kMaxSeconds) return seconds < 0 ? kMinTime : kMaxTime;
  double whole = 0;
  const double fraction = std::modf(seconds, &whole);
  return static_cast<int64_t>(whole) * kSecondMs + std::llround(fraction * kSecondMs);
}

}  // namespace

std::optional<Timestamp> ParseApiTime(std::string_view text) {
  // How Prometheus's clients spell "no bound".
  if (text == "-292273086-05-16T16:47:06Z") return kMinTime;
  if (text == "292277025-08-18T07:12:54.999999999Z") return kMaxTime;
  if (double seconds = 0; absl::SimpleAtod(ToAbsl(text), &seconds)) {
    return std::isfinite(seconds) ? std::optional(SecondsToTimestamp(seconds)) : std::nullopt;
  }
  return ParseTimeAs("%Y-%m-%d%ET%H:%M:%E*S%Ez", text);
}

absl::StatusOr<Parameters> Parameters::FromQuery(const http::RequestView& request) {
  Parameters parameters;
  MR_TRY(parameters.Add(request.query));
  return parameters;
}

absl::StatusOr<Parameters> Parameters::FromFormAndQuery(const http::RequestView& request) {
  Parameters parameters;
  const std::string_view content_type = request.header("Content-Type");
  const std::string_view type = http::MediaType(content_type);
  if (EqualsIgnoreCase(type, "application/x-www-form-urlencoded")) {
    MR_TRY(parameters.Add(request.body));
  }
  MR_TRY(parameters.Add(request.query));
  if (EqualsIgnoreCase(type, "multipart/form-data") && !request.body.empty()) {
    MR_ASSIGN(auto fields,
              ParseMultipartForm(request.body, http::MediaTypeParameter(content_type, "boundary")));
    std::ranges::move(fields, std::back_inserter(parameters.pairs_));
  }
  return parameters;
}

absl::Status Parameters::Add(std::string_view encoded) {
  while (!encoded.empty()) {
    std::string_view pair = TakeUntil(encoded, '&');
    if (pair.empty()) continue;
    MR_ASSIGN(std::string name, FormDecode(TakeUntil(pair, '=')));
    absl::StatusOr<std::string> value = FormDecode(pair);
    MR_TRY(InParameter(name, value.status()));
    pairs_.emplace_back(std::move(name), *std::move(value));
  }
  return absl::OkStatus();
}

absl::Status Parameters::AllowOnly(std::initializer_list<std::string_view> names) const {
  for (const auto& [key, value] : pairs_) {
    if (std::ranges::find(names, key) != names.end() || IsScopeParameter(key)) continue;
    std::string known;
    for (const std::string_view name : names) known += Cat(known.empty() ? "" : ", ", name);
    return absl::InvalidArgumentError(
        Cat("the parameter ", Quote(key.substr(0, 80)),
            known.empty() ? " is unknown: this route takes none" : " is not one of ", known));
  }
  return absl::OkStatus();
}

absl::StatusOr<Parameters> Parameters::Strictly(const http::RequestView& request,
                                                std::initializer_list<std::string_view> names) {
  MR_ASSIGN(Parameters parameters, FromFormAndQuery(request));
  MR_ASSIGN(const Parameters in_query, FromQuery(request));
  if (!request.body.empty() && parameters.pairs_.size() == in_query.pairs_.size())
    return absl::InvalidArgumentError(
        "the body is not a form; send parameters as a form or in the URL");
  MR_TRY(parameters.AllowOnly(names));
  std::set<std::string_view> seen;
  for (const auto& [name, value] : parameters.pairs_) {
    if (value.empty()) return BadParameter(name, "it has no value");
    if (!seen.insert(name).second && !name.ends_with("[]") && !IsScopeParameter(name))
      return BadParameter(name, "it is given twice");
  }
  return parameters;
}

std::string_view Parameters::Get(std::string_view name) const {
  const std::vector<std::string_view> values = GetAll(name);
  return values.empty() ? std::string_view() : values.front();
}

std::vector<std::string_view> Parameters::GetAll(std::string_view name) const {
  std::vector<std::string_view> values;
  for (const auto& [key, value] : pairs_) {
    if (key == name) values.emplace_back(value);
  }
  return values;
}

absl::StatusOr<Timestamp> Parameters::GetTime(std::string_view name, Timestamp if_absent) const {
  const std::string_view text = Get(name);
  if (text.empty()) return if_absent;
  if (const std::optional<Timestamp> time = ParseApiTime(text)) return *time;
  return BadParameter(name, Cat(Quote(text), " is neither Unix seconds nor an RFC 3339 time"));
}

absl::StatusOr<bool> Parameters::GetBool(std::string_view name) const {
  const std::string_view text = Get(name);
  bool value = false;
  if (text.empty() || absl::SimpleAtob(ToAbsl(text), &value)) return value;
  return BadParameter(name, Cat(Quote(text), " is neither true nor false"));
}

absl::Status InParameter(std::string_view name, const absl::Status& status) {
  return status.ok() ? status : Annotate(status, Cat("invalid parameter ", Quote(name)));
}

absl::Status BadParameter(std::string_view name, std::string_view cause) {
  return InParameter(name, absl::InvalidArgumentError(ToAbsl(cause)));
}

absl::StatusOr<std::string> PercentDecode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      decoded += text[i];
      continue;
    }
    const std::string_view digits = text.substr(i + 1, 2);
    uint8_t byte = 0;
    if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() != 2) {
      return absl::InvalidArgumentError(Cat(Quote(text.substr(i, 3)), " is not a URL escape"));
    }
    decoded += static_cast<char>(byte);
    i += 2;
  }
  return decoded;
}

}  // namespace millrace::api
