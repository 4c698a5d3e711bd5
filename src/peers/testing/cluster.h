#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "db/testing/test_db.h"
#include "peers/node.h"

namespace millrace::peers {

// Nodes on simulated disks, each with all others as its peers. Their requests are function calls,
// and their clocks move together. For one thread.
class TestCluster {
 public:
  struct Member {
    explicit Member(uint64_t seed) : db(seed) {}

    db::TestDb db;  // Set its options before a start.
    PeerOptions options = {.recent_series = 64};
    bool has_gap = false;
    std::unique_ptr<Node> node;  // Null while it is down.
  };

  explicit TestCluster(size_t size, uint64_t seed = 1);

  size_t size() const { return members_.size(); }
  Member& operator[](size_t index) { return *members_[index]; }
  bool IsUp(size_t index) const;

  // Stops it first, if it runs. After an error it is down.
  absl::Status Start(size_t index);
  absl::Status StartAll();
  void Stop(size_t index);
  void Kill(size_t index);
  void LosePower(size_t index);
  // Stops it, and gives it an empty disk.
  void LoseDisk(size_t index);
  // The files of a snapshot, by their paths in it.
  using Backup = std::map<std::string, std::string>;
  absl::StatusOr<Backup> BackUp(size_t index);
  // As LoseDisk(), but the new disk has the backup.
  absl::Status Restore(size_t index, const Backup& backup);

  int64_t now_ms() const { return now_ms_; }
  void Advance(int64_t ms);
  // Lets an interval pass, and has each running node compare itself `rounds` times.
  absl::Status Settle(int rounds = 3);

  // All that the node shows, with histograms' hints as they are stored.
  absl::StatusOr<storage::StoreContents> Read(size_t index);

  std::set<std::pair<size_t, size_t>> cut;  // The first cannot reach the second.
  std::function<void(size_t from, size_t to)> before_request = [](size_t, size_t) {};
  std::function<void(std::string& reply)> on_reply = [](std::string&) {};
  std::set<size_t> hung;  // These only greet. Any other request takes all its time, and fails.
  uint64_t bytes_moved = 0;

 private:
  class Wire;

  std::deque<std::unique_ptr<Member>> members_;
  uint64_t next_seed_;
  int64_t now_ms_ = db::TestDb::kStart;
};

}  // namespace millrace::peers
