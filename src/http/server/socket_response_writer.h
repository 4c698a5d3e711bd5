#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "http/net/channel.h"
#include "http/server/route.h"

namespace millrace::http {

// Writes a response to the socket directly from the thread that produces it, so that a reply costs
// one system call and wakes no other thread. While a response is open, the connection keeps the
// socket open and may call only Cancel().
class SocketResponseWriter final : public ResponseWriter {
 public:
  // What the request allows.
  struct Options {
    bool http_1_1 = true;
    bool keep_alive = false;
    bool head_only = false;
    std::string_view header_lines;  // For every reply. Valid until the response ends.
  };
  enum class Outcome { kKeepAlive, kClose, kBroken };

  // `ended` is called as the last step of each response. Once `draining` is true, no connection is
  // kept alive.
  SocketResponseWriter(Channel& channel, std::chrono::milliseconds write_timeout,
                       const std::atomic<bool>& draining, std::function<void()> ended);

  void Begin(Options options);
  void SetKeepAlive(bool keep_alive) { options_.keep_alive = keep_alive; }
  void Cancel() { cancelled_ = true; }
  Outcome outcome() const { return outcome_; }
  // The reply's HTTP status, or 500 if the response was aborted before it had one.
  int status() const { return status_; }
  // The wire bytes that the socket did not accept at once. The connection sends them.
  std::string& unsent() { return unsent_; }

  void Reply(const Response& response) override;
  absl::Status Stream(const Response& head, std::string_view bytes, Deadline deadline) override;
  void EndStream() override;
  void Abort() override;
  const std::atomic<bool>& cancelled() const override { return cancelled_; }

 private:
  std::string FormatHead(const Response& response, std::string_view framing);
  void SendAndEnd(std::initializer_list<std::string_view> texts);
  absl::Status AwaitRoom(Deadline deadline) const;

  Channel& channel_;
  const std::chrono::milliseconds write_timeout_;
  const std::atomic<bool>& draining_;
  const std::function<void()> ended_;

  std::atomic<bool> cancelled_ = false;
  Options options_;
  bool streaming_ = false;
  int status_ = 0;
  Outcome outcome_ = Outcome::kClose;
  std::string unsent_;
};

}  // namespace millrace::http
