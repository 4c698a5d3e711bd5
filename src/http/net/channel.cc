#include "http/net/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/text.h"

namespace millrace::http {

absl::StatusOr<size_t> Channel::Receive(std::span<char> out) {
  if (tls_ != nullptr) return tls_->Receive(out);
  const ssize_t size = recv(socket_, out.data(), out.size(), MSG_DONTWAIT);
  if (size > 0) return size;
  if (size == 0) return absl::CancelledError("the connection closed");
  if (errno == EAGAIN || errno == EINTR) return 0;
  return absl::UnavailableError(std::generic_category().message(errno));
}

Outgoing::Outgoing(Channel& channel, std::initializer_list<std::string_view> texts)
    : socket_(channel.socket()) {
  MR_CHECK(texts.size() <= kMaxTexts);
  if (channel.tls() == nullptr) {
    std::ranges::copy(texts, texts_.begin());
  } else if (absl::StatusOr<std::string> sealed = channel.tls()->Seal(texts); sealed.ok()) {
    sealed_ = *std::move(sealed);
    texts_[0] = sealed_;
  } else {
    broken_ = true;
  }
}

bool Outgoing::SendSome() {
  if (broken_) return false;
  std::array<iovec, kMaxTexts> parts;
  std::ranges::transform(texts_, parts.begin(), [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  });
  const msghdr message = {.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t result = sendmsg(socket_, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (result < 0) return errno == EAGAIN || errno == EINTR;
  size_t sent = result;
  for (std::string_view& text : texts_) {
    const size_t part = std::min(sent, text.size());
    text.remove_prefix(part);
    sent -= part;
  }
  return true;
}

bool Outgoing::empty() const { return std::ranges::all_of(texts_, &std::string_view::empty); }

std::string Outgoing::TakeRest() {
  const auto rest = std::exchange(texts_, {});
  if (sealed_.empty()) return Cat(rest[0], rest[1], rest[2], rest[3]);
  sealed_.erase(0, sealed_.size() - rest[0].size());
  return std::exchange(sealed_, {});
}

}  // namespace millrace::http
