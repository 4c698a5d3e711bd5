#include "block/block.h"

#include "block/block_cache.h"
#include "block/block_reader.h"
#include "block/prefetch.h"

namespace millrace::block {

QueryableBlock::~QueryableBlock() { location_.cache->EraseBlock(location_.number); }

absl::StatusOr<BlockReader> QueryableBlock::NewReader(const storage::ReadContext& context) const {
  return BlockReader::Open({shared_from_this(), &location_}, context);
}

bool QueryableBlock::IsIndexRemote() const {
  if (location_.remote == nullptr || location_.remote->is_local()) return false;
  const std::optional<BlockReader> block = BlockReader::Find({shared_from_this(), &location_});
  return !block || !location_.remote->Has(IndexRange(*block));
}

absl::Status QueryableBlock::FetchIndex(const storage::ReadContext& context) const {
  MR_ASSIGN(const BlockReader block, NewReader(context));
  return FetchAround(block, block.last_page(), PageKind::kIndex);
}

void QueryableBlock::CloseFile() const { location_.cache->open_files().Close(location_.number); }

absl::StatusOr<BlockDescription> QueryableBlock::Describe() const {
  MR_ASSIGN(const BlockReader block, NewReader({}));
  return block.Describe();
}

absl::StatusOr<std::vector<MetricMetadata>> QueryableBlock::ReadMetadata(
    const storage::ReadContext& context) const {
  MR_TRY(context.Check());
  MR_ASSIGN(const BlockReader block, NewReader(context));
  return block.ReadMetadata(context.memory);
}

std::shared_ptr<const QueryableBlock> OpenBlock(io::FileSystem& fs, std::string path,
                                                std::shared_ptr<BlockCache> cache,
                                                std::shared_ptr<RemoteFile> remote) {
  const uint64_t number = cache->NewBlockNumber();
  return std::make_shared<QueryableBlock>(
      BlockLocation{fs, std::move(path), std::move(cache), number, std::move(remote)});
}

absl::Status VerifyBlock(io::FileSystem& fs, const std::string& path,
                         absl::FunctionRef<void(uint64_t bytes)> progress) {
  MR_ASSIGN(auto file, fs.OpenForReading(path));
  return VerifyBlock(std::move(file), path, progress);
}

absl::Status VerifyBlock(std::unique_ptr<io::ReadableFile> file, const std::string& path,
                         absl::FunctionRef<void(uint64_t bytes)> progress) {
  MR_ASSIGN(const PageReader pages, PageReader::Open(std::move(file), path));
  return pages.Verify(progress);
}

}  // namespace millrace::block
