#include "http/server/request_parser.h"

#include <string>

#include "base/testing/status_matchers.h"

namespace millrace::http {
namespace {

// Offers `text` in pieces of `step` bytes, as a connection would, and returns what is left over.
absl::StatusOr<std::string> ParseInPieces(RequestParser& parser, std::string_view text,
                                          size_t step) {
  std::string input;
  while (!parser.has_head() || !parser.has_body()) {
    const bool had_head = parser.has_head();
    MR_ASSIGN(const size_t used, parser.Parse(input));
    input.erase(0, used);
    if (parser.has_head() && (!had_head || parser.has_body())) continue;
    if (text.empty()) return absl::UnavailableError("the parser wants more");
    input += text.substr(0, step);
    text.remove_prefix(std::min(step, text.size()));
  }
  return input + std::string(text);
}

TEST(RequestParser, GivesTheSameRequestHoweverTheBytesArrive) {
  const std::string text =
      "POST http://host/a/b?c=d HTTP/1.1\r\nOne:  1 \r\nTransfer-Encoding: chunked\r\n\r\n"
      "3;x=y\r\nabc\r\n10\r\n0123456789abcdef\r\n0\r\nTrailer: t\r\n\r\nNEXT";
  RequestParser parser;
  for (size_t step = 1; step <= text.size(); ++step) {
    parser.Reset();
    EXPECT_EQ(Must(ParseInPieces(parser, text, step)), "NEXT") << step;
    const RequestView request = parser.request();
    EXPECT_EQ(request.method, "POST");
    EXPECT_EQ(request.path, "/a/b");
    EXPECT_EQ(request.query, "c=d");
    EXPECT_EQ(request.header("ONE"), "1");
    EXPECT_EQ(request.header("Trailer"), "");
    EXPECT_EQ(request.body, "abc0123456789abcdef");
  }
}

TEST(RequestParser, TakesAnEmptyChunkedBodyByteByByte) {
  for (const char* last : {"0\r\n\r\n", "00\r\n\r\n"}) {
    RequestParser parser;
    const std::string head = "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    EXPECT_EQ(Must(ParseInPieces(parser, head + last + "NEXT", 1)), "NEXT");
    EXPECT_EQ(parser.request().body, "");
  }
}

TEST(RequestParser, BoundsTheHeadersAndTheTrailers) {
  std::string fields;
  while (fields.size() < 2 * RequestParser::kMaxHeadBytes) fields += "Name: value\r\n";
  for (const char* start :
       {"GET / HTTP/1.1\r\n", "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n"}) {
    RequestParser parser;
    EXPECT_THAT(ParseInPieces(parser, start + fields + "\r\n", 4096),
                FailsWith(absl::StatusCode::kOutOfRange, "headers"));
  }
}

}  // namespace
}  // namespace millrace::http
