#pragma once

// What each block records of how it came to be, so that a lost manifest can be rebuilt. The format
// is in docs/formats/origin.md.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "db/catalog/manifest.h"

namespace millrace::db {

// A flush or a rewrite makes a batch of blocks, which are committed together or not at all.
struct BlockOrigin {
  std::string store_id;
  BlockRank rank = {0};
  std::string batch;  // The name of its first block.
  uint64_t batch_size = 0;

  // These three are the BlockEntry's. The time is the range of a block that has only metadata.
  int64_t flushed_ms = 0;
  TombstoneId applied_tombstone_id = 0;
  Timestamp metadata_time = 0;

  // What was true of the store when the batch was begun, whether or not that was committed.
  Generation first_generation = 0;
  Timestamp newest_sample = kMinTime;
  std::vector<std::string> obsolete_blocks;

  // What the batch replaces: a head, whose records end at `sealed_at`, or else blocks.
  Generation flushed_generation = 0;
  wal::WalPosition sealed_at;
  std::vector<std::string> inputs;
};

std::string EncodeOrigin(const BlockOrigin& origin);
// Nothing if the bytes are malformed or empty.
std::optional<BlockOrigin> DecodeOrigin(std::string_view bytes);

}  // namespace millrace::db
