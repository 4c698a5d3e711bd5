#include "block/block.h"

#include "block/block_cache.h"
#include "block/block_reader.h"

namespace millrace::block {

QueryableBlock::~QueryableBlock() { location_.cache->EraseBlock(location_.number); }

absl::StatusOr<BlockReader> QueryableBlock::NewReader() const {
  return BlockReader::Open({shared_from_this(), &location_});
}

absl::StatusOr<BlockDescription> QueryableBlock::Describe() const {
  MR_ASSIGN(const BlockReader block, NewReader());
  return block.Describe();
}

absl::StatusOr<std::vector<MetricMetadata>> QueryableBlock::ReadMetadata(
    const storage::ReadContext& context) const {
  MR_TRY(context.Check());
  MR_ASSIGN(const BlockReader block, NewReader());
  return block.ReadMetadata(context.memory);
}

std::shared_ptr<const QueryableBlock> OpenBlock(io::FileSystem& fs, std::string path,
                                                std::shared_ptr<BlockCache> cache) {
  const uint64_t number = cache->NewBlockNumber();
  return std::make_shared<QueryableBlock>(
      BlockLocation{fs, std::move(path), std::move(cache), number});
}

absl::Status VerifyBlock(io::FileSystem& fs, const std::string& path,
                         absl::FunctionRef<void(uint64_t bytes)> progress) {
  MR_ASSIGN(const PageReader pages, PageReader::Open(fs, path));
  return pages.Verify(progress);
}

}  // namespace millrace::block
