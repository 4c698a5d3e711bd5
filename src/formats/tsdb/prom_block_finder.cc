#include "formats/tsdb/prom_block_finder.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "io/files.h"

namespace millrace::formats {
namespace {

class PromBlockFinder {
 public:
  PromBlockFinder(io::FileSystem& fs, FoundPromBlocks& found) : fs_(fs), found_(found) {}

  void Visit(const std::string& dir, std::string_view name, int depth) {
    if (const absl::Status status = Search(dir, name, depth); !status.ok()) {
      found_.refused.push_back(Cat(Quote(dir), ": ", status.message()));
    }
  }

 private:
  absl::Status Skip(std::string_view dir, std::string_view reason) {
    found_.skipped.push_back(Cat(Quote(dir), ": ", reason));
    return absl::OkStatus();
  }

  absl::Status Search(const std::string& dir, std::string_view name, int depth) {
    constexpr int kMaxDepth = 8;
    if (depth > kMaxDepth) return absl::OutOfRangeError("directories are nested too deeply");
    if (IsUlid(name.substr(0, name.find(".tmp"))) && !IsUlid(name)) {
      return Skip(dir, "a temporary directory of Prometheus");
    }
    MR_ASSIGN(std::vector<io::DirEntry> entries, fs_.List(dir));
    const auto has = [&](std::string_view wanted) {
      return std::ranges::find(entries, wanted, &io::DirEntry::name) != entries.end();
    };
    if (has("deletion-mark.json")) return Skip(dir, "marked for deletion");
    if (has("meta.json")) return AddBlock(dir);
    if (IsUlid(name)) return absl::NotFoundError("no meta.json, so the block is incomplete");

    if (name == "wal" || name == "wbl")
      return absl::InvalidArgumentError("a log is imported with the data directory that it is in");

    const size_t head = found_.heads.size();
    const bool has_head = has("wal") && AddHead(dir, !has("chunks_head") && !has("wbl"));
    // A running Prometheus may have moved samples to a new block before its logs were opened.
    if (has_head) {
      MR_ASSIGN(entries, fs_.List(dir));
    }
    const bool has_blocks = has_head || std::ranges::any_of(entries, IsUlid, &io::DirEntry::name);
    for (const io::DirEntry& entry : entries) {
      const std::string path = io::JoinPath(dir, entry.name);
      if (entry.name == "wal" || (entry.name == "wbl" && has("wal"))) continue;
      const size_t blocks_before = found_.blocks.size();
      if (entry.name == "snapshots" && has_blocks) {
        MR_TRY(Skip(path, "snapshots of the blocks beside it"));
      } else if (entry.is_dir || IsUlid(entry.name)) {  // A block may be a symbolic link.
        Visit(path, entry.name, depth + 1);
      }
      if (!has_head || !IsUlid(entry.name) || found_.blocks.size() == blocks_before) continue;
      const PromBlockMeta& meta = found_.blocks.back().meta;
      Timestamp& end = found_.heads[head].blocks_end;
      if (!meta.is_beside_head) end = std::max(end, SaturatingAdd(meta.range.max, 1));
    }
    return absl::OkStatus();
  }

  bool AddHead(const std::string& dir, bool is_agent) {
    const auto wal = PromWalSegments::Open(fs_, io::JoinPath(dir, "wal"));
    const auto late = PromWalSegments::Open(fs_, io::JoinPath(dir, "wbl"));
    if (!wal.ok() || !late.ok()) {
      found_.refused.push_back(Cat(Quote(dir), ": ", (wal.ok() ? late : wal).status().message()));
      return false;
    }
    found_.heads.push_back({.dir = dir, .wal = *wal, .out_of_order = *late, .is_agent = is_agent});
    return true;
  }

  absl::Status AddBlock(const std::string& dir) {
    MR_ASSIGN(const std::string json, io::ReadFile(fs_, io::JoinPath(dir, "meta.json")));
    absl::StatusOr<PromBlockMeta> meta = ParsePromBlockMeta(json);
    MR_TRY(Annotate(meta.status(), "meta.json"));
    if (meta->deletable) return Skip(dir, "marked for deletion");
    if (meta->resolution_ms != 0) {
      return absl::InvalidArgumentError(Cat("downsampled to ", FormatDuration(meta->resolution_ms),
                                            ", so it holds aggregates and not samples"));
    }
    if (ulids_.contains(meta->ulid)) return Skip(dir, "another directory has the same block");
    uint64_t bytes = 0;
    for (const std::string& directory : {dir, io::JoinPath(dir, "chunks")}) {
      MR_ASSIGN(const std::vector<io::DirEntry> files, fs_.List(directory));
      for (const io::DirEntry& file : files) bytes += file.is_dir ? 0 : file.size;
    }
    ulids_.insert(meta->ulid);
    found_.blocks.push_back({dir, *std::move(meta), bytes});
    return absl::OkStatus();
  }

  io::FileSystem& fs_;
  FoundPromBlocks& found_;
  std::set<std::string> ulids_;
};

}  // namespace

FoundPromBlocks FindPromBlocks(io::FileSystem& fs, std::span<const std::string> dirs) {
  FoundPromBlocks found;
  PromBlockFinder finder(fs, found);
  for (const std::string& dir : dirs) {
    std::string_view name = dir;
    while (name.ends_with('/')) name.remove_suffix(1);
    finder.Visit(dir, name.substr(name.rfind('/') + 1), 0);
  }
  std::ranges::sort(found.blocks, {}, [](const FoundPromBlock& block) {
    return std::tie(block.meta.range.min, block.meta.ulid);
  });
  return found;
}

}  // namespace millrace::formats
