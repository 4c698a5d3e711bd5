#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "peers/protocol/messages.h"
#include "peers/status.h"
#include "peers/transport.h"

namespace millrace::peers {

// Asks one peer, and checks its replies. For one thread at a time, except for the two calls that
// say otherwise.
class Link {
 public:
  Link(std::string group, std::shared_ptr<Transport> transport)
      : group_(std::move(group)), transport_(std::move(transport)) {}

  // Adds a link to the same peer, for another thread. Thread-safe.
  Link& AddAnotherTo(std::deque<Link>& links) const {
    return links.emplace_back(group_, transport_);
  }

  // Fails with DeadlineExceeded if the comparison should start again: the peer is computing its
  // digests, or it has restarted since the last hello and may have other data now. After any other
  // error, failure() is the peer's state.
  template <typename Answer>
  absl::StatusOr<Answer> Ask(const Request& request) {
    std::string reply;
    MR_ASSIGN(ByteReader in, Exchange(request, reply));
    Answer answer;
    ReadAnswer(in, answer);
    if (!in.ok() || !in.empty()) return Malformed();
    return answer;
  }

  // These two return `why`, or an error that says so, and set failure().
  absl::Status Fail(PeerState state, absl::Status why);
  absl::Status Malformed();

  // Set if the last request failed through the peer or the network.
  std::optional<PeerState> failure() const { return failure_; }
  void ForgetFailure() { failure_.reset(); }

  // A request that runs out of time gets twice as much at each try, until ForgetTimeouts(). Fails
  // if the peer is still at work on such a request: its disk may hang, and the next would wait too.
  absl::Status CheckIsFree(const Hello& hello);
  void ForgetTimeouts() { timeouts_ = 0; }

  // These two are as of the last reply.
  ProcessId process() const { return process_; }
  bool is_ready() const { return is_ready_; }
  // Thread-safe.
  uint64_t received_bytes() const { return received_bytes_; }

 private:
  // The result reads the answer in `reply`.
  absl::StatusOr<ByteReader> Exchange(const Request& request, std::string& reply);

  const std::string group_;
  const std::shared_ptr<Transport> transport_;
  std::optional<PeerState> failure_;
  ProcessId process_ = 0;
  bool is_ready_ = false;
  int timeouts_ = 0;
  int64_t slowest_ms_ = 0;  // Of the answers so far.
  std::atomic<uint64_t> received_bytes_ = 0;
};

}  // namespace millrace::peers
