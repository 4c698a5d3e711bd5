#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "base/periodic_task.h"
#include "db/tools/resync.h"
#include "peers/node.h"
#include "server/serve.h"

namespace millrace::server {

// Connects a peers::Node to the network, and runs its threads.
class PeerNode {
 public:
  // Checks the flags, and loads the credentials. Sends nothing yet. Returns null for a server
  // without peers, unless its data directory has had some: it then keeps its record of deletes and
  // late writes, since the flag may only have been forgotten.
  static absl::StatusOr<std::unique_ptr<PeerNode>> Prepare(const ServeOptions& options);
  ~PeerNode() { Stop(); }

  // Call it before `db` gets a write. `db`, `resync` and `environment` must outlive this object.
  absl::Status Start(const db::DbEnvironment& environment, db::Db& db, const ServeOptions& options,
                     db::Resync& resync);
  // Call it once the server answers requests, since one of the URLs may be its own.
  void BeginRepairs();
  // Cancels all exchanges. Writes go on.
  void Stop();

  peers::Node& node() { return *node_; }

 private:
  std::atomic<bool> is_stopping_ = false;
  std::vector<peers::PeerAddress> addresses_;
  std::unique_ptr<peers::Node> node_;
  const std::shared_ptr<TaskPause> repair_pause_ = std::make_shared<TaskPause>();
  std::optional<PeriodicTask> repair_;
  std::optional<PeriodicTask> maintenance_;
};

}  // namespace millrace::server
