#include "http/client.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <boost/beast/http/basic_parser.hpp>

#include "base/buffer.h"
#include "base/buffer_steps.h"
#include "base/text.h"
#include "base/text_scan.h"
#include "http/client_socket.h"
#include "http/url.h"

namespace millrace {
namespace {

constexpr size_t kClientPieceBytes = 256 << 10;
constexpr int kMostRedirects = 10;

// Puts the body into `room`, and pauses when that is full.
class ReplyParser final : public boost::beast::http::basic_parser<false> {
 public:
  ReplyParser() {
    header_limit(64 << 10);
    body_limit(UINT64_MAX);
  }

  ClientReply reply;
  std::string location;
  std::span<char> room;

 private:
  using Error = boost::beast::error_code;
  using Text = boost::beast::string_view;
  using Field = boost::beast::http::field;

  void on_response_impl(int status, Text, int, Error&) override { reply.status = status; }
  void on_field_impl(Field field, Text, Text value, Error&) override {
    if (field == Field::content_type) reply.content_type.assign(value.data(), value.size());
    if (field == Field::location) location.assign(value.data(), value.size());
  }
  size_t on_body_impl(Text bytes, Error&) override {
    const size_t size = std::min(bytes.size(), room.size());
    std::memcpy(room.data(), bytes.data(), size);
    room = room.subspan(size);
    return size;
  }
  size_t on_chunk_body_impl(uint64_t, Text bytes, Error& error) override {
    return on_body_impl(bytes, error);
  }

  void on_request_impl(boost::beast::http::verb, Text, Text, int, Error&) override {}
  void on_header_impl(Error&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Error&) override {}
  void on_chunk_header_impl(uint64_t, Text, Error&) override {}
  void on_finish_impl(Error&) override {}
};

bool IsRedirect(int status) {
  return (status >= 301 && status <= 303) || status == 307 || status == 308;
}

// Without the query, in which a redirect may carry a secret.
std::string PlaceOf(const HttpUrl& url) { return Cat(url.origin(), url.path); }

absl::Status CheckRedirect(const ClientRequest& request, int status, const HttpUrl& from,
                           const HttpUrl& to) {
  std::string_view obstacle;
  if (from.is_https && !to.is_https) {
    obstacle = "which has no TLS";
  } else if (request.streamed_body != nullptr) {
    obstacle = "and an upload cannot be sent again";
  } else if (request.method != "GET" && status < 307) {
    obstacle = "in a way that would drop the request's body";
  } else {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      Cat(from.authority, " redirects to ", PlaceOf(to), ", ", obstacle));
}

class SocketClient final : public HttpClient {
 public:
  SocketClient(HttpUrl home, ClientIdentity identity, int64_t timeout_ms)
      : home_(std::move(home)), identity_(std::move(identity)), timeout_ms_(timeout_ms) {}

  absl::StatusOr<ClientReply> Send(const ClientRequest& request) override {
    HttpUrl url = home_;
    std::string_view query = request.target;
    url.path += TakeUntil(query, '?');
    url.query = query;
    for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
      MR_TRY(Ask(url, request));
      const ClientReply& reply = parser_->reply;
      if (!IsRedirect(reply.status) || parser_->location.empty()) {
        // A proxy's login page comes with 200, and must not pass for the data.
        if (redirects == 0 || MediaType(reply.content_type) != "text/html") return reply;
        return absl::FailedPreconditionError(
            Cat(home_.authority, " redirects to the web page ", PlaceOf(url)));
      }
      absl::StatusOr<HttpUrl> next = url.Follow(parser_->location);
      MR_TRY(Annotate(next.status(), Cat("cannot follow the redirect of ", url.authority)));
      MR_TRY(CheckRedirect(request, reply.status, url, *next));
      url = *std::move(next);
    }
    return absl::FailedPreconditionError(
        Cat(home_.authority, " redirects more than ", kMostRedirects, " times"));
  }

  absl::StatusOr<size_t> Read(std::span<char> out) override {
    MR_CHECK(socket_ != nullptr);
    parser_->room = out;
    while (!parser_->is_done() && parser_->room.size() == out.size()) MR_TRY(ParseSome());
    return out.size() - parser_->room.size();
  }

 private:
  // Returns when the reply's head has come.
  absl::Status Ask(const HttpUrl& url, const ClientRequest& request) {
    const bool can_reuse = socket_ != nullptr && url.HasOriginOf(url_) && sent_all_ &&
                           parser_->is_done() && parser_->keep_alive() && !socket_->HasInput();
    url_ = url;
    parser_.emplace();
    input_.clear();
    parsed_ = 0;
    sent_all_ = false;
    if (!can_reuse) MR_TRY(Annotate(Connect(), Cat("cannot connect to ", url_.authority)));
    const absl::StatusOr<bool> sent = SendRequest(request);
    if (!sent.ok()) {
      socket_ = nullptr;
      return sent.status();
    }
    sent_all_ = *sent;
    while (!parser_->is_header_done()) MR_TRY(ParseSome());
    return absl::OkStatus();
  }

  absl::Status Connect() {
    socket_ = nullptr;
    MR_ASSIGN(auto socket, ClientSocket::Connect(url_.host, url_.port, timeout_ms_));
    if (url_.is_https) {
      const bool is_home = url_.HasOriginOf(home_);
      MR_ASSIGN(auto context, is_home ? identity_.TlsAtHome() : identity_.TlsElsewhere());
      const bool is_renamed = is_home && !identity_.server_name().empty();
      MR_TRY(
          socket->StartTls(std::move(context), is_renamed ? identity_.server_name() : url_.host));
    }
    socket_ = std::move(socket);
    return absl::OkStatus();
  }

  absl::StatusOr<bool> SendRequest(const ClientRequest& request) {
    std::string head =
        Cat(request.method, " ", url_.path.empty() ? "/" : url_.path, url_.query.empty() ? "" : "?",
            url_.query, " HTTP/1.1\r\nHost: ", url_.authority, "\r\nUser-Agent: millrace\r\n");
    if (url_.HasOriginOf(home_) && !identity_.authorization().empty()) {
      head += Cat("Authorization: ", identity_.authorization(), "\r\n");
    }
    for (const HeaderView& header : request.headers)
      head += Cat(header.name, ": ", header.value, "\r\n");
    if (request.streamed_body != nullptr) {
      head += "Transfer-Encoding: chunked\r\n";
    } else if (request.method != "GET") {
      head += Cat("Content-Length: ", request.body.size(), "\r\n");
    }
    MR_ASSIGN(const bool sent, socket_->Send(head + "\r\n"));
    if (!sent) return false;
    return request.streamed_body != nullptr ? SendChunks(*request.streamed_body)
                                            : socket_->Send(request.body);
  }

  absl::StatusOr<bool> SendChunks(ByteSource& body) {
    constexpr size_t kSizeLineBytes = 10;
    ByteBuffer chunk;
    while (true) {
      chunk.resize(kSizeLineBytes);
      MR_ASSIGN(const size_t size, body.Read({chunk.Room(kClientPieceBytes), kClientPieceBytes}));
      if (size == 0) return socket_->Send("0\r\n\r\n");
      absl::StrFormat("%08x\r\n", size).copy(chunk.data(), kSizeLineBytes);
      chunk.Extend(size);
      chunk.append(std::string_view("\r\n"));
      MR_ASSIGN(const bool sent, socket_->Send(chunk.view()));
      if (!sent) return false;
    }
  }

  absl::Status ParseSome() {
    boost::beast::error_code error = boost::beast::http::error::need_more;
    if (parsed_ < input_.size()) {
      const std::string_view rest = input_.view().substr(parsed_);
      parsed_ += parser_->put(boost::asio::buffer(rest.data(), rest.size()), error);
    }
    if (error == boost::beast::http::error::need_more) return Receive();
    if (!error) return absl::OkStatus();
    return absl::InvalidArgumentError(
        Cat("the reply of ", url_.authority, " is not HTTP/1: ", error.message()));
  }

  absl::Status Receive() {
    DropFirst(input_, std::exchange(parsed_, 0));
    const absl::StatusOr<size_t> size =
        socket_->Read({input_.Room(kClientPieceBytes), kClientPieceBytes});
    if (size.ok() && *size > 0) {
      input_.Extend(*size);
      return absl::OkStatus();
    }
    if (size.ok() && parser_->is_header_done() && parser_->need_eof()) {
      boost::beast::error_code error;
      parser_->put_eof(error);
      if (!error) return absl::OkStatus();
    }
    return Annotate(size.ok() ? absl::UnavailableError("the connection closed") : size.status(),
                    parser_->is_header_done() ? Cat("the reply of ", url_.authority, " broke off")
                                              : Cat("no reply from ", url_.authority));
  }

  const HttpUrl home_;
  ClientIdentity identity_;
  const int64_t timeout_ms_;
  HttpUrl url_;  // Of the last request.
  std::unique_ptr<ClientSocket> socket_;
  bool sent_all_ = false;
  std::optional<ReplyParser> parser_;
  ByteBuffer input_;
  size_t parsed_ = 0;  // Of the input.
};

}  // namespace

void AddParameter(std::string& target, std::string_view name, std::string_view value) {
  if (value.empty()) return;
  const auto append_escaped = [&target](std::string_view text) {
    for (const char c : text) {
      if (absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.') {
        target += c;
      } else {
        absl::StrAppendFormat(&target, "%%%02X", static_cast<uint8_t>(c));
      }
    }
  };
  target += target.find('?') == std::string::npos ? '?' : '&';
  append_escaped(name);
  target += '=';
  append_escaped(value);
}

absl::StatusOr<std::unique_ptr<HttpClient>> HttpClient::Create(const ClientOptions& options) {
  absl::StatusOr<HttpUrl> url = HttpUrl::Parse(options.url);
  if (url.ok() && options.url.find_first_of("?#") != std::string::npos) {
    url = absl::InvalidArgumentError("the URL may not have a query or a fragment");
  }
  MR_TRY(Annotate(url.status(), options.url_flag));
  while (url->path.ends_with('/')) url->path.pop_back();
  MR_ASSIGN(ClientIdentity identity, ClientIdentity::Load(options.access, url->is_https));
  return std::make_unique<SocketClient>(*std::move(url), std::move(identity), options.timeout_ms);
}

absl::StatusOr<std::string> HttpClient::ReadBody() {
  constexpr size_t kStepBytes = 16 << 10;
  std::string body;
  while (true) {
    const size_t start = body.size();
    body.resize(start + kStepBytes);
    MR_ASSIGN(const size_t size, Read(std::span(body).subspan(start)));
    body.resize(start + size);
    if (size == 0) return body;
  }
}

}  // namespace millrace
