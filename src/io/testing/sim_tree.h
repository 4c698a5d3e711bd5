#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "io/testing/sim_contents.h"

namespace millrace::io {

// A simulated file or directory.
struct SimNode {
  using Entries = std::map<std::string, std::shared_ptr<SimNode>, std::less<>>;

  bool is_dir = false;
  bool is_locked = false;
  uint64_t links = 0;
  uint64_t handles = 0;
  SimContents contents;
  Entries entries;
  Entries durable_entries;
};

// A name in a directory, and what it refers to, if anything.
struct SimName {
  std::shared_ptr<SimNode> dir;
  std::string name;
  std::shared_ptr<SimNode> node;
};

// The names of a simulated file system, and the space that its files take. Not thread-safe.
class SimTree {
 public:
  SimTree();

  // Fails only if the parent is missing. All paths start at the root.
  absl::StatusOr<SimName> Resolve(std::string_view path) const;
  absl::StatusOr<std::shared_ptr<SimNode>> FindFile(std::string_view path) const;
  absl::StatusOr<std::shared_ptr<SimNode>> FindDir(std::string_view path) const;

  // Points each name at its node, in one step that a power loss keeps or forgets whole.
  void Change(std::vector<SimName> names);
  void SyncDir(const SimNode& dir);
  // Adds a durable copy of `node`, and of all in it, under the name `to`.
  void Copy(const SimNode& node, const SimName& to);

  void LosePower(std::mt19937_64& random);
  // Forgets all handles and locks.
  void EndProcess();

  // A file takes space while it has a name or a handle.
  uint64_t used_bytes() const { return used_bytes_; }
  void Charge(uint64_t bytes) { used_bytes_ += bytes; }
  void FreeIfUnused(const SimNode& node);

 private:
  using NameChange = std::vector<SimName>;

  absl::StatusOr<std::shared_ptr<SimNode>> Find(std::string_view path, bool is_dir) const;
  void Reboot(SimNode& dir, std::mt19937_64& random);
  void CountLinks(SimNode& dir);

  std::shared_ptr<SimNode> root_;
  std::vector<NameChange> unsynced_;  // Oldest first.
  uint64_t used_bytes_ = 0;
};

}  // namespace millrace::io
