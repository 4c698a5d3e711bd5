// HTTP/1 requests, one after another, with their parameters; and URLs.

#include "api/parameters.h"
#include "base/text.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/target.h"
#include "http/net/url.h"
#include "http/server/request_parser.h"

namespace millrace {
namespace {

void CheckParameters(const http::RequestView& request) {
  http::MediaTypeParameter(request.header("Content-Type"), "proto");
  Succeeded(api::PercentDecode(request.path).status(), {kBadInput});
  const absl::StatusOr<api::Parameters> parameters = api::Parameters::FromFormAndQuery(request);
  if (!Succeeded(parameters.status(), {kBadInput})) return;
  Succeeded(parameters->GetTime("start", 0).status(), {kBadInput});
  Succeeded(parameters->GetBool("lossy").status(), {kBadInput});
  Succeeded(ParseDurationMs(parameters->Get("step")).status(), {kBadInput});
  Succeeded(ParseBytes(parameters->Get("size")).status(), {kBadInput});
}

// Whatever a server redirects to, what the client then sends must be one request line and one host.
void CheckRedirect(std::string_view location) {
  static const http::HttpUrl start = Require(http::HttpUrl::Parse("https://host/a/b"));
  const absl::StatusOr<http::HttpUrl> url = start.Follow(location);
  if (!Succeeded(url.status(), {kBadInput})) return;
  MR_CHECK(Cat(url->authority, url->path, url->query).find_first_of(" \r\n") == std::string::npos);
  MR_CHECK(Require(http::HttpUrl::Parse(url->origin())).HasOriginOf(*url));
}

std::string DescribeRequest(const http::RequestParser& parser) {
  const http::RequestView request = parser.request();
  std::string text = Cat(request.method, " ", request.path, " ", request.query, " ",
                         parser.keep_alive(), parser.is_http_1_1(), "\n");
  for (const auto& [name, value] : request.headers) {
    MR_CHECK(Cat(name, value).find_first_of("\r\n") == std::string::npos);
    text += Cat(name, ": ", value, "\n");
  }
  return Cat(text, request.body);
}

// The whole requests in `input`, as a connection finds them that gets `piece_bytes` at a time.
std::vector<std::string> ReadRequests(std::string_view input, size_t piece_bytes) {
  static http::RequestParser parser;
  parser.Reset();
  std::vector<std::string> requests;
  for (size_t arrived = 0; !input.empty();) {
    arrived = std::min(arrived + piece_bytes, input.size());
    const ExactCopy offered(input.substr(0, arrived));
    size_t used = 0;
    if (parser.has_head() && !parser.chunked()) {
      used = std::min<uint64_t>(arrived, parser.content_length() - parser.body().size());
      parser.body().append(input.substr(0, used));
    } else {
      const absl::StatusOr<size_t> parsed = parser.Parse(offered.view());
      if (!Succeeded(parsed.status(), {kBadInput, kOverLimit})) break;
      used = *parsed;
    }
    MR_CHECK(used <= arrived);
    if (used == 0 && arrived == input.size()) break;
    input.remove_prefix(used);
    arrived -= used;
    if (!parser.has_head() || !parser.has_body()) continue;
    CheckParameters(parser.request());
    requests.push_back(DescribeRequest(parser));
    parser.Reset();
  }
  return requests;
}

// Were a request's end to depend on the packets, one could be hidden in another.
void FuzzHttpRequest(std::string_view input) {
  CheckRedirect(input.substr(0, input.find('\0')));
  const std::vector<std::string> whole = ReadRequests(input, input.size());
  const std::vector<std::string> pieces = ReadRequests(input, 1 + HashOfInput(input) % 32);
  for (size_t i = 0; i < std::min(whole.size(), pieces.size()); ++i)
    RequireEqual("a request in pieces", pieces[i], whole[i]);
}

}  // namespace

const FuzzTarget kHttpRequestTarget = {"http_request", FuzzHttpRequest};

}  // namespace millrace
