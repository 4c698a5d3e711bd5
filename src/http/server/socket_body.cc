#include "http/server/socket_body.h"

#include <poll.h>

#include <algorithm>

#include "base/buffer_steps.h"
#include "base/text_scan.h"

namespace millrace::http {

SocketBody::SocketBody(Channel& channel, std::chrono::milliseconds timeout,
                       std::unique_ptr<RequestParser> parser, ByteBuffer& input,
                       std::function<void()> completed, std::function<bool()> has_waiting)
    : channel_(channel),
      timeout_(timeout),
      parser_(std::move(parser)),
      input_(input),
      completed_(std::move(completed)),
      has_waiting_(std::move(has_waiting)),
      owes_continue_(parser_->is_http_1_1() &&
                     EqualsIgnoreCase(parser_->request().header("Expect"), "100-continue")),
      missing_(parser_->content_length()) {}

absl::StatusOr<size_t> SocketBody::Read(std::span<char> out) {
  MR_ASSIGN(const size_t size, parser_->chunked() ? ReadChunked(out) : ReadCounted(out));
  if (size == 0) completed_();
  return size;
}

absl::StatusOr<size_t> SocketBody::ReadChunked(std::span<char> out) {
  constexpr size_t kReceiveBytes = 256 << 10;
  ByteBuffer& decoded = parser_->body();
  while (given_ == decoded.size() && !parser_->has_body()) {
    decoded.clear();
    given_ = 0;
    MR_ASSIGN(const size_t used, input_.empty() ? 0 : parser_->Parse(input_.view()));
    DropFirst(input_, used);
    if (used > 0) continue;
    MR_ASSIGN(const size_t size, Receive({input_.Room(kReceiveBytes), kReceiveBytes}));
    input_.Extend(size);
  }
  const size_t size = decoded.view().copy(out.data(), out.size(), given_);
  given_ += size;
  return size;
}

absl::StatusOr<size_t> SocketBody::ReadCounted(std::span<char> out) {
  if (missing_ == 0) return 0;
  out = out.first(std::min<uint64_t>(out.size(), missing_));
  size_t size = input_.view().copy(out.data(), out.size());
  DropFirst(input_, size);
  if (size == 0) {
    MR_ASSIGN(size, Receive(out));
  }
  missing_ -= size;
  return size;
}

absl::StatusOr<size_t> SocketBody::Receive(std::span<char> out) {
  // Sent at the first read, so that a request that is rejected for its headers uploads nothing.
  if (std::exchange(owes_continue_, false)) {
    Outgoing go_on(channel_, {"HTTP/1.1 100 Continue\r\n\r\n"});
    if (!go_on.SendSome() || !go_on.empty())
      return absl::CancelledError("the client does not read");
  }
  constexpr std::chrono::microseconds kEarnedByAByte(100);  // So 10 KB a second builds up no lag.
  while (true) {
    const absl::StatusOr<size_t> size = channel_.Receive(out);
    if (!size.ok()) return absl::CancelledError("the request's body broke off");
    lag_ -= std::min<std::chrono::microseconds>(lag_, kEarnedByAByte * static_cast<int64_t>(*size));
    if (*size > 0) return *size;
    MR_TRY(AwaitInput());
  }
}

absl::Status SocketBody::AwaitInput() {
  using std::chrono::duration_cast;
  using std::chrono::milliseconds;
  constexpr milliseconds kBetweenLooks(250);
  for (milliseconds left = timeout_; left > milliseconds(0); left -= kBetweenLooks) {
    if (duration_cast<milliseconds>(lag_) > timeout_ / 10 && has_waiting_ && has_waiting_()) {
      return absl::UnavailableError(
          "the body comes too slowly while other requests wait (--web.read-timeout)");
    }
    pollfd watched = {.fd = channel_.socket(), .events = POLLIN};
    const auto began = std::chrono::steady_clock::now();
    const int ready = poll(&watched, 1, static_cast<int>(std::min(left, kBetweenLooks).count()));
    lag_ += duration_cast<std::chrono::microseconds>(std::chrono::steady_clock::now() - began);
    if (ready != 0) return absl::OkStatus();
  }
  return absl::DeadlineExceededError("the client sent nothing for --web.read-timeout");
}

}  // namespace millrace::http
