#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "db/db.h"
#include "peers/options.h"
#include "peers/status.h"
#include "peers/store/running_work.h"
#include "peers/transport.h"

namespace millrace::peers {

struct PeerAddress {
  std::string name;  // For the status, the metrics and the log.
  std::unique_ptr<Transport> transport;
};

// One of several nodes that should hold the same data. It compares itself with each peer, and
// fetches what it lacks. Nothing is ever pushed, and no write waits for a peer. Thread-safe.
//
// A node has a gap, and must refuse reads:
//
//   - from its start, until it has fetched from each peer, or has failed to reach it, or all that
//     is left is a long check of old hours;
//   - if it starts incomplete, also while a peer that serves reads refuses it, or restarts;
//   - later, while a repair takes more than a moment, if that peer serves reads.
//
// Answer() does not depend on that, so no two nodes can wait for each other.
class Node {
 public:
  // Call it before `db` gets a write. `db` and the environment must outlive the result, and no
  // write or delete may begin while that is destroyed. A peer that is this node is left out.
  static absl::StatusOr<std::unique_ptr<Node>> Open(const db::DbEnvironment& environment,
                                                    db::Db& db, const db::DbOptions& db_options,
                                                    PeerOptions options,
                                                    std::vector<PeerAddress> peers);
  virtual ~Node() = default;

  // The reply to a peer's request, which may be any bytes. Blocks.
  virtual std::string Answer(std::string_view request) = 0;

  // The owner calls each of these two about once a second, from threads of their own.
  // Runs Compare() if that is due.
  virtual absl::Status Repair() = 0;
  // Flushes and compacts the times of writing.
  virtual absl::Status Maintain() = 0;

  // Compares with each peer now. What fails with one peer is in status(), and is no error here. For
  // the thread of Repair().
  virtual absl::Status Compare() = 0;
  // Makes running and later work return Cancelled, for a quick shutdown. Writes go on.
  virtual void Stop() = 0;

  virtual NodeStatus status() const = 0;
  // The calls of Answer() that are running.
  virtual RunningWork& answers() = 0;
};

}  // namespace millrace::peers
