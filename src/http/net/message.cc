#include "http/net/message.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/text_scan.h"

namespace millrace::http {

std::string_view TrimAny(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

std::string_view RequestView::header(std::string_view name) const {
  for (const HeaderView& field : headers) {
    if (EqualsIgnoreCase(field.name, name)) return field.value;
  }
  return {};
}

Response::Response(int status, std::string_view content_type, std::string body)
    : status_(status), body_(std::move(body)) {
  AddHeader("Content-Type", content_type);
  AddHeader("X-Content-Type-Options", "nosniff");
}

Response Response::Text(int status, std::string_view text) {
  return {status, "text/plain; charset=utf-8", Cat(text, text.ends_with('\n') ? "" : "\n")};
}

Response Response::TryAgain(std::string_view why) {
  Response response = Text(503, why);
  response.AddHeader("Retry-After", "1");
  return response;
}

Response Response::WithBody(std::string_view content_type, std::string body) const {
  Response other(status_);
  other.body_ = std::move(body);
  other.AddHeader("Content-Type", content_type);
  other.header_lines_.append(header_lines_, header_lines_.find('\n') + 1);  // The type is first.
  return other;
}

void Response::AddHeader(std::string_view name, std::string_view value) {
  absl::StrAppend(&header_lines_, ToAbsl(name), ": ", ToAbsl(value), "\r\n");
}

void Response::AddHeader(std::string_view name, uint64_t value) { AddHeader(name, Cat(value)); }

std::string_view MediaType(std::string_view content_type) {
  return TrimAny(TakeUntil(content_type, ';'), " \t");
}

std::string_view MediaTypeParameter(std::string_view content_type, std::string_view name) {
  TakeUntil(content_type, ';');
  while (!content_type.empty()) {
    std::string_view parameter = TakeUntil(content_type, ';');
    if (EqualsIgnoreCase(TrimAny(TakeUntil(parameter, '='), " \t"), name)) {
      return TrimAny(parameter, " \t\"");
    }
  }
  return {};
}

}  // namespace millrace::http
