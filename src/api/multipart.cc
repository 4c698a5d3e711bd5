#include "api/multipart.h"

#include <absl/strings/str_replace.h>

#include "api/parameters.h"
#include "base/text.h"
#include "base/text_scan.h"
#include "http/net/message.h"

namespace millrace::api {
namespace {

absl::Status BrokenForm(std::string_view cause) {
  return absl::InvalidArgumentError(Cat("cannot read the multipart form: ", cause));
}

// Returns the next line without trailing whitespace. As in Go, a bare line feed also ends a line.
std::string_view TakeFormLine(std::string_view& rest) {
  const std::string_view line = TakeUntil(rest, '\n');
  return line.substr(0, line.find_last_not_of(" \t\r") + 1);
}

absl::StatusOr<std::string> DecodeQuotedPrintable(std::string_view text) {
  return PercentDecode(
      absl::StrReplaceAll(ToAbsl(text), {{"=\r\n", ""}, {"=\n", ""}, {"=", "%"}, {"%", "%25"}}));
}

absl::StatusOr<std::pair<std::string, std::string>> ParseFormPart(std::string_view part) {
  std::string_view disposition;
  std::string_view encoding;
  for (std::string_view line = TakeFormLine(part); !line.empty(); line = TakeFormLine(part)) {
    const std::string_view header = TakeUntil(line, ':');
    if (EqualsIgnoreCase(header, "Content-Disposition")) disposition = line;
    if (EqualsIgnoreCase(header, "Content-Transfer-Encoding")) encoding = http::MediaType(line);
  }
  const std::string name(http::MediaTypeParameter(disposition, "name"));
  if (name.empty() || !EqualsIgnoreCase(http::MediaType(disposition), "form-data"))
    return BrokenForm("a part has no Content-Disposition of form-data with a name");
  if (!http::MediaTypeParameter(disposition, "filename").empty())
    return BrokenForm(Cat(Quote(name.substr(0, 80)), " is a file; send it as a plain field"));
  if (!EqualsIgnoreCase(encoding, "quoted-printable")) return std::pair(name, std::string(part));
  MR_ASSIGN(std::string value, InParameter(name, DecodeQuotedPrintable(part)));
  return std::pair(name, std::move(value));
}

}  // namespace

absl::StatusOr<std::vector<std::pair<std::string, std::string>>> ParseMultipartForm(
    std::string_view body, std::string_view boundary) {
  if (boundary.empty()) return BrokenForm("the Content-Type has no boundary");
  const std::string delimiter = Cat("--", boundary);
  const std::string last_delimiter = Cat(delimiter, "--");
  std::vector<std::pair<std::string, std::string>> fields;
  const char* part_start = nullptr;  // Null before the first delimiter.
  while (!body.empty()) {
    const char* const line_start = body.data();
    const std::string_view line = TakeFormLine(body);
    if (line != delimiter && line != last_delimiter) continue;
    if (part_start != nullptr) {
      // The line end before a delimiter belongs to the delimiter.
      std::string_view part(part_start, line_start);
      if (part.ends_with('\n')) part.remove_suffix(part.ends_with("\r\n") ? 2 : 1);
      MR_ASSIGN(fields.emplace_back(), ParseFormPart(part));
    }
    if (line == last_delimiter) return fields;
    part_start = body.data();
  }
  return BrokenForm("it ends before its last boundary");
}

}  // namespace millrace::api
