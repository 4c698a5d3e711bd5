#include "http/server/socket_response_writer.h"

#include <poll.h>

#include <algorithm>
#include <climits>
#include <ctime>
#include <utility>

#include <boost/beast/http/status.hpp>

#include "base/text.h"
#include "base/time_text.h"

namespace millrace::http {
namespace {

const std::string& DateLine() {
  thread_local std::time_t formatted_at = 0;
  thread_local std::string line;
  if (const std::time_t now = std::time(nullptr); now != formatted_at) {
    formatted_at = now;
    line = FormatTimeAs("Date: %a, %d %b %Y %H:%M:%S GMT\r\n", now * 1000);
  }
  return line;
}

std::string_view ReasonPhrase(int status) {
  const auto phrase =
      boost::beast::http::obsolete_reason(boost::beast::http::int_to_status(status));
  return {phrase.data(), phrase.size()};
}

}  // namespace

SocketResponseWriter::SocketResponseWriter(Channel& channel,
                                           std::chrono::milliseconds write_timeout,
                                           const std::atomic<bool>& draining,
                                           std::function<void()> ended)
    : channel_(channel),
      write_timeout_(write_timeout),
      draining_(draining),
      ended_(std::move(ended)) {}

void SocketResponseWriter::Begin(Options options) {
  options_ = options;
  streaming_ = false;
  status_ = 500;
}

void SocketResponseWriter::Reply(const Response& response) {
  MR_CHECK(!streaming_);
  const bool has_no_body = response.status() == 204 || response.status() == 304;
  const std::string framing =
      has_no_body ? "" : Cat("Content-Length: ", response.body().size(), "\r\n");
  SendAndEnd({FormatHead(response, framing),
              options_.head_only ? std::string_view() : std::string_view(response.body())});
}

absl::Status SocketResponseWriter::Stream(const Response& head, std::string_view bytes,
                                          Deadline deadline) {
  std::string start;
  if (!std::exchange(streaming_, true)) {
    // HTTP/1.0 has no chunks: the body ends with the connection.
    if (!options_.http_1_1) options_.keep_alive = false;
    start = FormatHead(head, options_.http_1_1 ? "Transfer-Encoding: chunked\r\n" : "");
  }
  if (options_.head_only) bytes = {};
  const bool framed = options_.http_1_1 && !bytes.empty();
  const std::string size = framed ? Cat(absl::Hex(bytes.size()), "\r\n") : "";
  Outgoing pieces(channel_, {start, size, bytes, framed ? "\r\n" : ""});
  while (pieces.SendSome()) {
    if (pieces.empty()) return absl::OkStatus();
    MR_TRY(AwaitRoom(deadline));
  }
  return absl::CancelledError("the client has left");
}

void SocketResponseWriter::EndStream() {
  MR_CHECK(streaming_);
  SendAndEnd({options_.http_1_1 && !options_.head_only ? "0\r\n\r\n" : ""});
}

void SocketResponseWriter::Abort() {
  outcome_ = Outcome::kBroken;
  ended_();
}

std::string SocketResponseWriter::FormatHead(const Response& response, std::string_view framing) {
  status_ = response.status();
  const bool keep = options_.keep_alive && !draining_;
  outcome_ = keep ? Outcome::kKeepAlive : Outcome::kClose;
  std::string_view connection = "Connection: close\r\n";
  if (keep) connection = options_.http_1_1 ? "" : "Connection: keep-alive\r\n";
  return Cat("HTTP/1.1 ", response.status(), " ", ReasonPhrase(response.status()), "\r\n",
             DateLine(), response.header_lines(), options_.header_lines, framing, connection,
             "\r\n");
}

void SocketResponseWriter::SendAndEnd(std::initializer_list<std::string_view> texts) {
  Outgoing pieces(channel_, texts);
  if (!pieces.SendSome()) return Abort();
  if (!pieces.empty()) unsent_ = pieces.TakeRest();
  ended_();
}

absl::Status SocketResponseWriter::AwaitRoom(Deadline deadline) const {
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  const int64_t wait_ms = std::clamp<int64_t>(std::min(left, write_timeout_).count(), 0, INT_MAX);
  pollfd watched = {.fd = channel_.socket(), .events = POLLOUT};
  if (poll(&watched, 1, static_cast<int>(wait_ms)) != 0) return absl::OkStatus();
  return absl::DeadlineExceededError(left < write_timeout_
                                         ? "time ran out while the client was reading"
                                         : "the client read nothing for --web.write-timeout");
}

}  // namespace millrace::http
