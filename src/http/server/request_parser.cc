#include "http/server/request_parser.h"

#include <algorithm>
#include <optional>
#include <vector>

#include <boost/beast/http/basic_parser.hpp>

#include "base/text.h"
#include "base/text_scan.h"

namespace millrace::http {
namespace {

namespace beast = boost::beast;

constexpr std::string_view kShortestLastChunk = "0\r\n\r\n";

// A client that talks to a proxy sends a whole URL.
std::string_view WithoutAuthority(std::string_view target) {
  const size_t scheme_end = target.find("://");
  if (target.starts_with('/') || scheme_end == std::string_view::npos) return target;
  return target.substr(std::min(target.find('/', scheme_end + 3), target.size()));
}

}  // namespace

struct RequestParser::Parts {
  // Never reallocated during a request, so views of it stay valid. Only the used part is resident.
  ByteBuffer text;
  std::string_view method;
  std::string_view target;
  std::vector<HeaderView> headers;
  int version = 0;
  ByteBuffer body;

  std::string_view Keep(beast::string_view piece) {
    MR_CHECK(text.size() + piece.size() <= text.capacity());
    text.append({piece.data(), piece.size()});
    return {text.end() - piece.size(), piece.size()};
  }
};

// Beast's parser without its containers, which allocate for each header.
class RequestParser::Message final : public beast::http::basic_parser<true> {
 public:
  explicit Message(Parts& parts) : parts_(parts) {
    header_limit(2 * kMaxHeadBytes);  // Parse() enforces the real limit.
    body_limit(UINT64_MAX);
  }

 private:
  using Error = beast::error_code;
  using Text = beast::string_view;

  void on_request_impl(beast::http::verb, Text method, Text target, int version, Error&) override {
    parts_.method = parts_.Keep(method);
    parts_.target = WithoutAuthority(parts_.Keep(target));
    parts_.version = version;
  }
  void on_field_impl(beast::http::field, Text name, Text value, Error&) override {
    const bool is_trailer = is_header_done();
    if (!is_trailer) parts_.headers.push_back({parts_.Keep(name), parts_.Keep(value)});
  }
  size_t on_chunk_body_impl(uint64_t, Text bytes, Error&) override {
    parts_.body.append({bytes.data(), bytes.size()});
    return bytes.size();
  }

  void on_response_impl(int, Text, int, Error&) override {}
  void on_header_impl(Error&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Error&) override {}
  size_t on_body_impl(Text, Error&) override { return 0; }
  void on_chunk_header_impl(uint64_t, Text, Error&) override {}
  void on_finish_impl(Error&) override {}

  Parts& parts_;
};

struct RequestParser::State {
  Parts parts;
  std::optional<Message> message;
  size_t head_bytes = 0;
};

RequestParser::RequestParser() : state_(std::make_unique<State>()) {
  state_->parts.text.reserve(kMaxHeadBytes);
  Reset();
}

RequestParser::~RequestParser() = default;

void RequestParser::Reset() {
  state_->parts.text.clear();
  state_->parts.headers.clear();
  state_->parts.body.clear();
  state_->message.emplace(state_->parts);
  state_->head_bytes = 0;
}

absl::StatusOr<size_t> RequestParser::Parse(std::string_view input) {
  const bool in_head = !has_head();
  if (in_head) input = input.substr(0, kMaxHeadBytes - state_->head_bytes);
  // Beast fails an assertion if it is given an incomplete last chunk twice, so this waits for all
  // of it.
  if (!in_head && input.starts_with('0') && input.size() < kShortestLastChunk.size()) return 0;
  beast::error_code error;
  state_->message->eager(!in_head);
  const size_t used = state_->message->put(boost::asio::buffer(input.data(), input.size()), error);
  if (error && error != beast::http::error::need_more) {
    return absl::InvalidArgumentError(Cat("the request is not valid HTTP/1: ", error.message()));
  }
  const size_t pending = in_head ? state_->head_bytes + input.size() : input.size() - used;
  if (pending >= kMaxHeadBytes && !(in_head ? has_head() : has_body())) {
    return absl::OutOfRangeError(Cat("the headers are over ", kMaxHeadBytes, " bytes"));
  }
  if (!in_head) return used;
  state_->head_bytes += used;
  if (has_head()) {
    const std::string_view coding = request().header("Transfer-Encoding");
    if (!coding.empty() && !EqualsIgnoreCase(coding, "chunked")) {
      return absl::InvalidArgumentError(Cat("unknown Transfer-Encoding ", Quote(coding)));
    }
  }
  return used;
}

bool RequestParser::has_head() const { return state_->message->is_header_done(); }
size_t RequestParser::head_bytes() const { return state_->head_bytes; }
bool RequestParser::is_http_1_1() const { return state_->parts.version >= 11; }
bool RequestParser::keep_alive() const { return state_->message->keep_alive(); }
bool RequestParser::chunked() const { return state_->message->chunked(); }
ByteBuffer& RequestParser::body() { return state_->parts.body; }

uint64_t RequestParser::content_length() const {
  return state_->message->content_length().value_or(0);
}

bool RequestParser::has_body() const {
  return chunked() ? state_->message->is_done() : state_->parts.body.size() == content_length();
}

RequestView RequestParser::request() const {
  const Parts& parts = state_->parts;
  std::string_view query = parts.target;
  const std::string_view path = TakeUntil(query, '?');
  return {parts.method, path, query, parts.headers, parts.body.view()};
}

}  // namespace millrace::http
