#include "peers/link.h"

#include <algorithm>
#include <chrono>

namespace millrace::peers {
namespace {

// A start waits this long for a peer that is silent.
constexpr int64_t kHelloTimeoutMs = 5 * kSecondMs;
// The other peers wait meanwhile. A peer that has given slow answers gets a multiple of the
// slowest.
constexpr int64_t kAnswerTimeoutMs = 30 * kSecondMs;
constexpr int64_t kTimeoutPerSlowest = 3;
constexpr int kMostDoublings = 4;

}  // namespace

absl::Status Link::Fail(PeerState state, absl::Status why) {
  failure_ = state;
  return why;
}

absl::Status Link::Malformed() {
  return Fail(PeerState::kFailed, absl::UnknownError("the peer's reply is malformed"));
}

absl::Status Link::CheckIsFree(const Hello& hello) {
  if (timeouts_ == 0 || hello.busy_ms < kAnswerTimeoutMs) return absl::OkStatus();
  return Fail(PeerState::kUnreachable,
              absl::UnavailableError("the peer is still at work on an earlier request"));
}

absl::StatusOr<ByteReader> Link::Exchange(const Request& request, std::string& reply) {
  failure_.reset();
  const bool is_hello = request.kind == RequestKind::kHello;
  const int64_t timeout_ms =
      std::max(kAnswerTimeoutMs << timeouts_, kTimeoutPerSlowest * slowest_ms_);
  const auto began = std::chrono::steady_clock::now();
  absl::StatusOr<std::string> received =
      transport_->Exchange(EncodeRequest(group_, request), is_hello ? kHelloTimeoutMs : timeout_ms);
  const auto refused = [this](absl::Status why) {
    is_ready_ = transport_->IsReady();
    return Fail(PeerState::kRefused, std::move(why));
  };
  if (absl::IsPermissionDenied(received.status())) return refused(received.status());
  if (!received.ok()) {
    if (absl::IsDeadlineExceeded(received.status()) && !is_hello)
      timeouts_ = std::min(timeouts_ + 1, kMostDoublings);
    // To the callers, DeadlineExceeded would mean that they should go on.
    return Fail(PeerState::kUnreachable, absl::IsDeadlineExceeded(received.status())
                                             ? absl::UnavailableError(received.status().message())
                                             : received.status());
  }
  slowest_ms_ = std::max<int64_t>(
      slowest_ms_, (std::chrono::steady_clock::now() - began) / std::chrono::milliseconds(1));
  reply = *std::move(received);
  received_bytes_ += reply.size();
  std::string_view sealed = reply;
  if (!UnsealReply(sealed)) return Malformed();
  ByteReader in(sealed);
  const absl::StatusOr<ReplyHead> head = ReadReplyHead(in);
  if (!head.ok()) return refused(head.status());
  if (is_hello) process_ = head->process;
  if (head->process != process_) return absl::DeadlineExceededError("the peer has restarted");
  is_ready_ = head->is_ready;
  if (head->status.ok()) return in;
  if (absl::IsDeadlineExceeded(head->status)) return head->status;
  if (is_hello && absl::IsFailedPrecondition(head->status))
    return Fail(PeerState::kRefused, head->status);
  return Fail(PeerState::kFailed,
              absl::UnknownError(Annotate(head->status, "the peer says").message()));
}

}  // namespace millrace::peers
