#include "http/client.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <boost/beast/http/basic_parser.hpp>

#include "base/buffer.h"
#include "base/text.h"
#include "http/client_socket.h"

namespace millrace {
namespace {

constexpr size_t kClientPieceBytes = 256 << 10;

struct ServerUrl {
  std::string authority;
  std::string host;
  std::string port = "80";
  std::string prefix;
};

absl::StatusOr<ServerUrl> ParseServerUrl(std::string_view text) {
  const absl::Status bad = absl::InvalidArgumentError(
      Cat(Quote(text), " is not a URL of the form http://HOST:PORT (--url)"));
  if (!std::ranges::all_of(text, absl::ascii_isgraph) || text.find_first_of("?#@") != text.npos)
    return bad;
  if (const size_t scheme_end = text.find("://"); scheme_end != text.npos) {
    if (!EqualsInAnyCase(text.substr(0, scheme_end), "http")) return bad;
    text.remove_prefix(scheme_end + 3);
  }
  while (text.ends_with('/')) text.remove_suffix(1);
  std::string_view host = text.substr(0, text.find('/'));
  ServerUrl url = {.authority = std::string(host), .prefix = std::string(text.substr(host.size()))};
  if (const size_t colon = host.rfind(':'); colon != host.npos && !host.ends_with(']')) {
    url.port = host.substr(colon + 1);
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  url.host = host;
  uint32_t port = 0;
  if (host.empty() || !absl::SimpleAtoi(url.port, &port) || port > UINT16_MAX) return bad;
  return url;
}

// Puts the body into `room`, and pauses when that is full.
class ReplyParser final : public boost::beast::http::basic_parser<false> {
 public:
  ReplyParser() {
    header_limit(64 << 10);
    body_limit(UINT64_MAX);
  }

  ClientReply reply;
  std::span<char> room;

 private:
  using Error = boost::beast::error_code;
  using Text = boost::beast::string_view;
  using Field = boost::beast::http::field;

  void on_response_impl(int status, Text, int, Error&) override { reply.status = status; }
  void on_field_impl(Field field, Text, Text value, Error&) override {
    if (field == Field::content_type) reply.content_type.assign(value.data(), value.size());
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

class SocketClient final : public HttpClient {
 public:
  SocketClient(ServerUrl url, int64_t timeout_ms) : url_(std::move(url)), timeout_ms_(timeout_ms) {}

  absl::StatusOr<ClientReply> Send(const ClientRequest& request) override {
    const bool can_reuse = socket_ != nullptr && sent_all_ && parser_->is_done() &&
                           parser_->keep_alive() && !socket_->is_readable();
    parser_.emplace();
    input_.clear();
    parsed_ = 0;
    sent_all_ = false;
    if (!can_reuse) {
      auto connected = ClientSocket::Connect(url_.host, url_.port, timeout_ms_);
      MR_TRY(Annotate(connected.status(), Cat("cannot connect to ", url_.authority)));
      socket_ = *std::move(connected);
    }
    const absl::StatusOr<bool> sent = SendRequest(request);
    if (!sent.ok()) {
      socket_ = nullptr;
      return sent.status();
    }
    sent_all_ = *sent;
    while (!parser_->is_header_done()) MR_TRY(ParseSome());
    return parser_->reply;
  }

  absl::StatusOr<size_t> Read(std::span<char> out) override {
    MR_CHECK(socket_ != nullptr);
    parser_->room = out;
    while (!parser_->is_done() && parser_->room.size() == out.size()) MR_TRY(ParseSome());
    return out.size() - parser_->room.size();
  }

 private:
  absl::StatusOr<bool> SendRequest(const ClientRequest& request) {
    std::string head = Cat(request.method, " ", url_.prefix, request.target,
                           " HTTP/1.1\r\nHost: ", url_.authority, "\r\nUser-Agent: millrace\r\n");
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
    if (parsed_ > 0) std::memmove(input_.data(), input_.data() + parsed_, input_.size() - parsed_);
    input_.resize(input_.size() - std::exchange(parsed_, 0));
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

  const ServerUrl url_;
  const int64_t timeout_ms_;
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
  MR_ASSIGN(ServerUrl url, ParseServerUrl(options.url));
  return std::make_unique<SocketClient>(std::move(url), options.timeout_ms);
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
