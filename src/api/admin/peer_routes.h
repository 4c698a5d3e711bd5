#pragma once

#include <atomic>
#include <string_view>

#include "base/work_queue.h"
#include "db/db.h"
#include "http/server/route.h"

namespace millrace::peers {
class Node;
}

namespace millrace::api {

inline constexpr std::string_view kPeerPath = "/api/v1/peer";
inline constexpr std::string_view kPeerContentType = "application/x-millrace-peer";
// A request may name a series.
inline constexpr size_t kMaxPeerRequestBytes = 32 << 20;

// The route that peers ask, and the status of their repair. Thread-safe.
class PeerRoutes {
 public:
  // Until this call the server has no peers. `node` must outlive this object.
  void Serve(peers::Node& node) { node_ = &node; }

  void Answer(const db::Db& db, const http::RequestView& request, http::ResponseWriter& writer);
  void AnswerStatus(const http::RequestView& request, http::ResponseWriter& writer) const;

 private:
  // A peer has one request at a time, and its greeting must not wait behind another's scan.
  static constexpr size_t kThreads = 8;

  std::atomic<peers::Node*> node_ = nullptr;
  WorkQueue answers_{"peer-answer", kThreads};
};

}  // namespace millrace::api
