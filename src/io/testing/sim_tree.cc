#include "io/testing/sim_tree.h"

#include <algorithm>

#include "base/text.h"

namespace millrace::io {
namespace {

absl::Status NoSuchPath(std::string_view path) {
  return absl::NotFoundError(Cat(path, ": No such file or directory"));
}

void SetEntry(SimNode::Entries& entries, const SimName& name) {
  if (name.node == nullptr) {
    entries.erase(name.name);
  } else {
    entries[name.name] = name.node;
  }
}

bool SharesAName(const std::vector<SimName>& change, const std::vector<SimName>& others) {
  return std::ranges::any_of(change, [&](const SimName& name) {
    return std::ranges::any_of(others, [&](const SimName& other) {
      return name.dir == other.dir && name.name == other.name;
    });
  });
}

void ForgetUses(SimNode& node) {
  node.is_locked = false;
  node.links = 0;
  node.handles = 0;
  for (const auto& [name, child] : node.entries) ForgetUses(*child);
}

}  // namespace

SimTree::SimTree() : root_(std::make_shared<SimNode>(SimNode{.is_dir = true})) {}

absl::StatusOr<SimName> SimTree::Resolve(std::string_view path) const {
  SimName found{.node = root_};
  for (std::string_view rest = path; !rest.empty();) {
    const std::string_view part = rest.substr(0, rest.find('/'));
    rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    if (part.empty() || part == ".") continue;
    if (found.node == nullptr) return NoSuchPath(path);
    if (!found.node->is_dir) return absl::InternalError(Cat(path, ": Not a directory"));
    found.dir = std::move(found.node);
    found.name = part;
    const auto entry = found.dir->entries.find(part);
    found.node = entry == found.dir->entries.end() ? nullptr : entry->second;
  }
  return found;
}

absl::StatusOr<std::shared_ptr<SimNode>> SimTree::Find(std::string_view path, bool is_dir) const {
  MR_ASSIGN(const SimName found, Resolve(path));
  if (found.node == nullptr) return NoSuchPath(path);
  if (found.node->is_dir == is_dir) return found.node;
  return absl::InternalError(Cat(path, is_dir ? ": Not a directory" : ": Is a directory"));
}

absl::StatusOr<std::shared_ptr<SimNode>> SimTree::FindFile(std::string_view path) const {
  return Find(path, /*is_dir=*/false);
}

absl::StatusOr<std::shared_ptr<SimNode>> SimTree::FindDir(std::string_view path) const {
  return Find(path, /*is_dir=*/true);
}

void SimTree::Change(std::vector<SimName> names) {
  for (const SimName& name : names) {
    if (name.node != nullptr) ++name.node->links;
  }
  for (const SimName& name : names) {
    if (const auto old = name.dir->entries.find(name.name); old != name.dir->entries.end()) {
      --old->second->links;
      FreeIfUnused(*old->second);
    }
    SetEntry(name.dir->entries, name);
  }
  unsynced_.push_back(std::move(names));
}

void SimTree::SyncDir(const SimNode& dir) {
  // A rename between directories takes along the earlier changes of its name in the other
  // directory.
  std::vector<SimName> synced;  // Newest first.
  for (size_t i = unsynced_.size(); i-- > 0;) {
    NameChange& change = unsynced_[i];
    const auto is_in_dir = [&](const SimName& name) { return name.dir.get() == &dir; };
    if (std::ranges::none_of(change, is_in_dir) && !SharesAName(change, synced)) continue;
    synced.insert(synced.end(), change.begin(), change.end());
    change.clear();
  }
  std::erase_if(unsynced_, [](const NameChange& change) { return change.empty(); });
  for (size_t i = synced.size(); i-- > 0;) SetEntry(synced[i].dir->durable_entries, synced[i]);
}

void SimTree::Copy(const SimNode& node, const SimName& to) {
  const auto copy = std::make_shared<SimNode>(SimNode{.is_dir = node.is_dir});
  copy->contents.Write(0, node.contents.cached());
  copy->contents.Sync();
  Charge(node.contents.cached().size());
  for (const auto& [name, child] : node.entries) Copy(*child, {.dir = copy, .name = name});
  Change({{to.dir, to.name, copy}});
  SyncDir(*to.dir);
}

void SimTree::LosePower(std::mt19937_64& random) {
  // Changes of different names are independent. Those of one name keep their order.
  const uint64_t percent_kept = 50 * (random() % 4 == 0 ? 2 * (random() % 2) : 1);
  std::vector<SimName> forgotten;
  for (const NameChange& change : unsynced_) {
    if (random() % 100 >= percent_kept || SharesAName(change, forgotten)) {
      forgotten.insert(forgotten.end(), change.begin(), change.end());
      continue;
    }
    for (const SimName& name : change) SetEntry(name.dir->durable_entries, name);
  }
  unsynced_.clear();
  Reboot(*root_, random);
  EndProcess();
}

void SimTree::Reboot(SimNode& dir, std::mt19937_64& random) {
  dir.entries = dir.durable_entries;
  for (const auto& [name, child] : dir.entries) {
    if (child->is_dir) {
      Reboot(*child, random);
    } else {
      child->contents.LosePower(random);
    }
  }
}

void SimTree::EndProcess() {
  ForgetUses(*root_);
  used_bytes_ = 0;
  CountLinks(*root_);
}

void SimTree::CountLinks(SimNode& dir) {
  for (const auto& [name, child] : dir.entries) {
    if (child->links++ == 0) Charge(child->contents.cached().size());
    CountLinks(*child);
  }
}

void SimTree::FreeIfUnused(const SimNode& node) {
  if (node.links == 0 && node.handles == 0) used_bytes_ -= node.contents.cached().size();
}

}  // namespace millrace::io
