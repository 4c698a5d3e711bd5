#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "db/cache/remote_block.h"

namespace millrace::db {

// Checks the bucket's blocks against their checksums, oldest first, with one request a step. Its
// place is kept in a file, so that it gets through years of blocks in spite of restarts. For one
// thread at a time.
class Scrub {
 public:
  // `fs` and `access` must outlive it.
  Scrub(io::FileSystem& fs, std::string dir, RemoteAccess& access, uint64_t step_bytes)
      : fs_(fs), dir_(std::move(dir)), access_(access), step_bytes_(step_bytes) {}

  // A file that is missing or damaged starts a new pass.
  void Load();
  // `blocks` are those in the bucket. What it finds goes into their health().
  void Step(std::vector<std::shared_ptr<RemoteBlock>> blocks);

 private:
  void Save() const;
  // Returns true if the block is done with.
  bool Check(RemoteBlock& block);

  io::FileSystem& fs_;
  const std::string dir_;
  RemoteAccess& access_;
  const uint64_t step_bytes_;

  int64_t pass_began_ms_ = 0;
  std::string block_;    // The last that was begun; empty at the start of a pass.
  block::PageRef next_;  // In that block, as block::VerifyPiece() says. Of size 0 if it is done.
  bool has_failed_once_ = false;
  CounterMetric scrubbed_bytes_{access_.registry,
                                {"millrace_objstore_scrubbed_bytes_total",
                                 "Bytes in the bucket that the scrub has found sound."}};
};

}  // namespace millrace::db
