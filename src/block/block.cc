#include "block/block.h"

#include <algorithm>

#include "block/block_cache.h"
#include "block/block_iterator.h"
#include "block/block_lookup.h"
#include "block/block_reader.h"
#include "block/block_scan.h"
#include "block/selection.h"

namespace millrace::block {
namespace {

class BlockSeriesList final : public storage::SeriesSet {
 public:
  BlockSeriesList(BlockReader block, std::vector<uint32_t> series, MemoryReservation reservation,
                  TimeRange range, const storage::ReadContext& context)
      : block_(std::move(block)),
        series_(std::move(series)),
        reservation_(std::move(reservation)),
        range_(range),
        context_(context) {}

  size_t size() const override { return series_.size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return NewBlockIterator(block_, series_, range_, context_);
  }
  bool MayHaveLabel(std::string_view name) const override {
    return std::ranges::binary_search(block_.directory().names, name, {}, &LabelName::name);
  }

 private:
  const BlockReader block_;
  const std::vector<uint32_t> series_;
  const MemoryReservation reservation_;
  const TimeRange range_;
  const storage::ReadContext context_;
};

class Block final : public QueryableBlock, public std::enable_shared_from_this<Block> {
 public:
  explicit Block(BlockLocation location) : location_(std::move(location)) {}
  // Closes the file, so that the space of a removed block is freed at once.
  ~Block() override { location_.cache->EraseBlock(location_.number); }

  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context) const override {
    MR_TRY(context.Check());
    MR_ASSIGN(BlockReader block, NewReader());
    MemoryReservation reservation(context.memory);
    MR_ASSIGN(std::vector<uint32_t> series,
              SelectSeries(block, selector, range, context, reservation));
    return std::make_unique<BlockSeriesList>(std::move(block), std::move(series),
                                             std::move(reservation), range, context);
  }

  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata() const override {
    MR_ASSIGN(const BlockReader block, NewReader());
    return block.ReadMetadata();
  }

  absl::StatusOr<std::vector<std::string>> LookUpLabels(
      const storage::LabelLookup& lookup, const storage::ReadContext& context) const override {
    MR_TRY(context.Check());
    MR_ASSIGN(const BlockReader block, NewReader());
    return LookUpInBlock(block, lookup, context);
  }

  absl::Status ScanIndex(const storage::IndexScan& scan,
                         storage::IndexVisitor& visitor) const override {
    MR_TRY(scan.context.Check());
    MR_ASSIGN(const BlockReader block, NewReader());
    MR_ASSIGN(const PageReader pages, PageReader::Open(location_.fs, location_.path));
    return ScanBlockIndex(block, pages, scan, visitor);
  }

 private:
  absl::StatusOr<BlockReader> NewReader() const {
    return BlockReader::Open({shared_from_this(), &location_});
  }

  const BlockLocation location_;
};

}  // namespace

std::shared_ptr<const QueryableBlock> OpenBlock(io::FileSystem& fs, std::string path,
                                                std::shared_ptr<BlockCache> cache) {
  const uint64_t number = cache->NewBlockNumber();
  return std::make_shared<Block>(BlockLocation{fs, std::move(path), std::move(cache), number});
}

absl::Status VerifyBlock(io::FileSystem& fs, const std::string& path,
                         absl::FunctionRef<void(uint64_t bytes)> progress) {
  MR_ASSIGN(const PageReader pages, PageReader::Open(fs, path));
  return pages.Verify(progress);
}

}  // namespace millrace::block
