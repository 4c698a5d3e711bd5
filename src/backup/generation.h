#pragma once

// What a backup holds in its bucket. docs/formats/backup.md specifies the keys and the bytes.

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "objstore/bucket.h"

namespace millrace::backup {

inline constexpr std::string_view kBlocksFolder = "blocks/";
// A run puts its generation here first, so that nobody removes the blocks that it is sending.
inline constexpr std::string_view kStartedFolder = "started/";
// And here once the bucket has them all.
inline constexpr std::string_view kGenerationsFolder = "generations/";

// Generations are ordered by number, since a clock may be wrong.
struct GenerationName {
  // Returns nullopt for a name that ToString() does not give.
  static std::optional<GenerationName> Parse(std::string_view text);
  std::string ToString() const;

  friend auto operator<=>(const GenerationName&, const GenerationName&) = default;

  uint64_t number = 0;
  int64_t time_ms = 0;
  uint32_t tag = 0;  // Random, so that two runs never write the same key.
};

struct BlockSum {
  uint64_t bytes = 0;
  uint32_t crc32c = 0;
  bool has_crc32c = true;  // Without it, only the block's own checksums show damage.

  bool Matches(const BlockSum& found) const {
    return bytes == found.bytes && (!has_crc32c || crc32c == found.crc32c);
  }
  friend bool operator==(const BlockSum&, const BlockSum&) = default;
};
using BlockSums = std::map<std::string, BlockSum>;  // By name.

uint64_t TotalBytes(const BlockSums& blocks);

// One snapshot of a store. It shares its blocks with other generations.
struct Generation {
  // Returns DataLoss, or FailedPrecondition for a newer format.
  static absl::StatusOr<Generation> Decode(std::string_view bytes, std::string_view path);
  std::string Encode() const;

  std::string store_id;
  std::string snapshot;                      // The last of StoreIdentity::snapshots.
  std::map<std::string, std::string> files;  // The small ones, such as the manifest, by name.
  BlockSums blocks;
};

// The names in kStartedFolder or kGenerationsFolder, oldest first.
absl::StatusOr<std::vector<GenerationName>> ListGenerations(objstore::Bucket& bucket,
                                                            std::string_view folder,
                                                            const objstore::CallContext& context);
absl::StatusOr<Generation> LoadGeneration(objstore::Bucket& bucket, std::string_view folder,
                                          const GenerationName& name,
                                          const objstore::CallContext& context);

// The size of each block in the bucket, by name.
using BlockSizes = std::map<std::string, uint64_t>;
absl::StatusOr<BlockSizes> ListBlocks(objstore::Bucket& bucket,
                                      const objstore::CallContext& context);
// Those of `wanted` that `held` lacks, or has in another size.
BlockSums MissingBlocks(const BlockSums& wanted, const BlockSizes& held);

}  // namespace millrace::backup
