#include "peers/link.h"

namespace millrace::peers {
namespace {

// A start waits this long for a peer that is silent.
constexpr int64_t kHelloTimeoutMs = 5 * kSecondMs;
constexpr int64_t kAnswerTimeoutMs = 5 * kMinuteMs;

}  // namespace

absl::Status Link::Fail(PeerState state, absl::Status why) {
  failure_ = state;
  return why;
}

absl::Status Link::Malformed() {
  return Fail(PeerState::kFailed, absl::UnknownError("the peer's reply is malformed"));
}

absl::StatusOr<ByteReader> Link::Exchange(const Request& request, std::string& reply) {
  failure_.reset();
  const bool is_hello = request.kind == RequestKind::kHello;
  absl::StatusOr<std::string> received = transport_->Exchange(
      EncodeRequest(group_, request), is_hello ? kHelloTimeoutMs : kAnswerTimeoutMs);
  if (!received.ok()) {
    const bool is_refused = absl::IsPermissionDenied(received.status());
    return Fail(is_refused ? PeerState::kRefused : PeerState::kUnreachable, received.status());
  }
  reply = *std::move(received);
  received_bytes_ += reply.size();
  std::string_view sealed = reply;
  if (!UnsealReply(sealed)) return Malformed();
  ByteReader in(sealed);
  const absl::StatusOr<ReplyHead> head = ReadReplyHead(in);
  if (!head.ok()) return Fail(PeerState::kRefused, head.status());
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
