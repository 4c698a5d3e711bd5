#include "formats/json/json_splitter.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/text.h"

namespace millrace::formats {
namespace {

// The length of the start of `text` that has none of `stops`. `text` is followed by a NUL.
size_t SpanWithout(std::string_view text, const char* stops) {
  return std::strcspn(text.data(), stops);
}

}  // namespace

bool JsonSplitter::Next(Piece& piece) {
  text_.clear();
  depth_ = 0;
  in_string_ = is_escaped_ = is_stray_ = follows_result_key_ = false;
  for (bool is_whole = false; !is_whole;) {
    if (rest_.empty() && !Refill()) {
      if (!status_.ok() || !is_stray_) return false;
      break;
    }
    is_whole = is_stray_     ? ScanStrayLine()
               : in_string_  ? ScanString()
               : depth_ == 0 ? ScanBetweenObjects()
                             : ScanObject();
  }
  std::memset(text_.Room(kPaddingBytes), ' ', kPaddingBytes);
  piece = {text_.view(), text_line_, depth_ == 0 && !is_stray_};
  return true;
}

bool JsonSplitter::Refill() {
  // The parser's index and the samples take about twice as much as their text.
  constexpr size_t kExpansion = 4;
  if (text_.size() > kMaxObjectBytes) {
    status_ = ErrorInLine(text_line_, Cat("the series is longer than ", kMaxObjectBytes,
                                          " bytes; export it with max_rows_per_line"));
    return false;
  }
  status_ = Annotate(reservation_.GrowTo(kExpansion * text_.size()), Cat("line ", text_line_));
  if (!status_.ok()) return false;
  if (in_.NextBytes(rest_)) return true;
  status_ = in_.status();
  if (status_.ok() && (depth_ > 0 || !reply_.empty() || in_top_list_))
    status_ = ErrorInLine(depth_ > 0 ? text_line_ : line_, "the JSON is cut short");
  return false;
}

bool JsonSplitter::ScanBetweenObjects() {
  const char c = rest_.front();
  text_line_ = line_;
  if (c == '{') {
    depth_ = 1;
    Keep(1);
  } else if (!reply_.empty() && std::string_view(" \t\r\n,").find(c) == std::string_view::npos) {
    text_.append(std::string_view(reply_));
    reply_.clear();
    text_line_ = reply_line_;
    depth_ = reply_depth_;
  } else if (std::string_view(" \t\r\n,[]").find(c) != std::string_view::npos) {
    if (c == '[' || c == ']') in_top_list_ = c == '[';
    line_ += static_cast<uint64_t>(c == '\n');
    rest_.remove_prefix(1);
  } else {
    is_stray_ = true;
  }
  return false;
}

bool JsonSplitter::ScanStrayLine() {
  Keep(std::min(rest_.find('\n'), rest_.size()));
  return !rest_.empty();
}

bool JsonSplitter::ScanObject() {
  // No writer starts a line with a brace inside a series, so the line before it was cut short.
  if (rest_.front() == '{' && text_.view().back() == '\n') return true;
  Keep(SpanWithout(rest_, "{}[\"\n"));
  if (rest_.empty()) return false;
  const char c = rest_.front();
  Keep(1);
  if (c == '\n') ++line_;
  if (c == '"') in_string_ = true;
  if (c == '{') ++depth_;
  if (c == '[' && std::exchange(follows_result_key_, false) && reply_.empty()) {
    reply_ = text_.view();
    reply_line_ = text_line_;
    reply_depth_ = std::exchange(depth_, 0);
    text_.clear();
    return false;
  }
  return c == '}' && --depth_ == 0;
}

bool JsonSplitter::ScanString() {
  if (!is_escaped_) Keep(SpanWithout(rest_, "\"\\\n"));
  if (rest_.empty()) return false;
  const char c = rest_.front();
  if (c == '\n') return true;
  Keep(1);
  if (std::exchange(is_escaped_, false)) return false;
  is_escaped_ = c == '\\';
  if (c == '"') {
    in_string_ = false;
    follows_result_key_ = text_.view().ends_with("\"result\"");
  }
  return false;
}

void JsonSplitter::Keep(size_t size) {
  text_.append(rest_.substr(0, size));
  rest_.remove_prefix(size);
}

}  // namespace millrace::formats
