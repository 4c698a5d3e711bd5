#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "block/block.h"
#include "block/index_pages.h"
#include "block/page.h"
#include "block/remote_file.h"
#include "model/labels.h"
#include "model/metadata.h"

namespace millrace::block {

// How a page of a byte stream is cached.
enum class CacheAs : uint8_t { kNothing, kSamples, kIndex };

// Why a page is read. That tells what else to fetch with it, if the block is remote.
enum class PageKind : uint8_t { kIndex, kMetadata, kTimelines, kHourly, kDaily, kData };
struct PageNeed {
  PageKind kind = PageKind::kIndex;
  Timestamp time = kMinTime;  // For data: the first time that is wanted.
};

// Fetches a page of summaries or of data from a remote block, with what else its reader will need.
class PageFetcher {
 public:
  virtual ~PageFetcher() = default;
  virtual absl::Status FetchPage(PageRef page, PageNeed need) = 0;
};

// Loads the parts of one block through the cache, for one read. Thread-safe.
class BlockReader {
 public:
  // `context` bounds each wait for a remote copy.
  static absl::StatusOr<BlockReader> Open(std::shared_ptr<const BlockLocation> location,
                                          const storage::ReadContext& context = {});
  // Absent unless the block's directory is cached.
  static std::optional<BlockReader> Find(std::shared_ptr<const BlockLocation> location);

  // `fetcher` must outlive the result.
  BlockReader With(PageFetcher& fetcher) const {
    BlockReader copy = *this;
    copy.fetcher_ = &fetcher;
    return copy;
  }
  RemoteFile* remote() const { return location_->remote.get(); }
  const storage::ReadContext& context() const { return context_; }

  // For a pass over everything, such as an export: from now on, the index pages that it loads take
  // their room in the cache from that for samples. Not thread-safe.
  void CacheIndexAsSamples() { is_pass_ = true; }

  uint32_t version() const { return file_->pages.version(); }
  const BlockDirectory& directory() const { return file_->directory; }
  PageRef last_page() const { return file_->pages.last_page(); }
  BlockDescription Describe() const;

  // Reads a LabelPage or a SeriesPage, and bypasses the cache. `entry` is one of the directory's.
  template <typename Page>
  absl::StatusOr<Page> ReadIndexPage(const PageEntry& entry) const {
    MR_ASSIGN(const ByteBuffer contents, ReadPage(entry.ref, {}));
    Page page;
    if (page.Parse(contents.view(), entry, directory())) return page;
    return Damaged("a page of the index is malformed", entry.ref.offset);
  }

  // Loads a LabelPage or a SeriesPage. Others use it through HoldLabel() and HoldSeries(). `entry`
  // is one of the directory's.
  template <typename Page>
  absl::StatusOr<std::shared_ptr<const Page>> LoadIndexPage(const PageEntry& entry) const;
  // Loads a page of a byte stream, and checks that it has the length that `entry` gives.
  absl::StatusOr<std::shared_ptr<const ByteBuffer>> LoadBytes(const PageEntry& entry,
                                                              CacheAs cache_as,
                                                              PageNeed need) const;
  absl::StatusOr<std::shared_ptr<const Buffer<Timestamp>>> LoadTimeline(uint64_t address) const;
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(MemoryBudget* memory) const;

  // Caches a value that was computed from the index. `key` is a hash of what else it depends on.
  template <typename T>
  void CacheDerived(uint64_t key, std::shared_ptr<const T> value, size_t bytes) const {
    InsertDerived(key, std::move(value), bytes);
  }
  // Null if it is not cached.
  template <typename T>
  std::shared_ptr<const T> FindDerived(uint64_t key) const {
    return std::static_pointer_cast<const T>(LookUpDerived(key));
  }

  absl::Status Damaged(std::string_view what, uint64_t offset) const {
    return file_->pages.Damaged(what, offset);
  }
  // For a reference to something that the block does not have.
  absl::Status Lacks(std::string_view what) const;

 private:
  struct OpenFile {
    PageReader pages;
    BlockDirectory directory;
  };

  BlockReader(std::shared_ptr<const BlockLocation> location, std::shared_ptr<const OpenFile> file,
              const storage::ReadContext& context)
      : location_(std::move(location)), file_(std::move(file)), context_(context) {}

  static absl::StatusOr<OpenFile> ReadDirectory(const BlockLocation& location,
                                                const storage::ReadContext& context);
  absl::StatusOr<ByteBuffer> ReadPage(PageRef page, PageNeed need) const;

  void InsertDerived(uint64_t key, std::shared_ptr<const void> value, size_t bytes) const;
  std::shared_ptr<const void> LookUpDerived(uint64_t key) const;

  std::shared_ptr<const BlockLocation> location_;
  std::shared_ptr<const OpenFile> file_;
  storage::ReadContext context_;
  PageFetcher* fetcher_ = nullptr;
  bool is_pass_ = false;
};

// The most recently used page of one page table, kept to avoid cache lookups.
template <typename Page>
struct HeldPage {
  PageEntry entry;  // Holds nothing at first.
  std::shared_ptr<const Page> page;
};

// Each loads the page that has the item into `held`, unless `held` is that page already.
absl::Status HoldLabel(const BlockReader& block, uint32_t label, HeldPage<LabelPage>& held);
absl::Status HoldSeries(const BlockReader& block, uint32_t series, HeldPage<SeriesPage>& held);
absl::Status HoldByte(const BlockReader& block, std::span<const PageEntry> stream, uint64_t address,
                      HeldPage<ByteBuffer>& held, CacheAs cache_as, PageNeed need = {});

// Decodes the timeline at `address` into `times`, bypassing the cache of decoded timelines.
absl::Status ReadTimeline(const BlockReader& block, uint64_t address, HeldPage<ByteBuffer>& held,
                          Buffer<Timestamp>& times);

// Turns a series' label numbers into text. It looks up only those that differ from the last call's.
class LabelResolver {
 public:
  absl::Status Resolve(const BlockReader& block, std::span<const uint32_t> numbers);
  // Valid until the next Resolve().
  LabelsView labels() const { return {labels_.data(), size_}; }
  // The memory of the pages that it holds.
  size_t memory_bytes() const { return page_bytes_; }

 private:
  struct Place {
    uint32_t number = UINT32_MAX;
    HeldPage<LabelPage> held;
  };

  absl::Status Hold(const BlockReader& block, uint32_t number, Place& place);

  std::vector<Place> places_;
  std::vector<LabelView> labels_;
  size_t size_ = 0;
  size_t page_bytes_ = 0;
};

}  // namespace millrace::block
