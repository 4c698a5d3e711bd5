#include "block/block_reader.h"

#include <algorithm>

#include "base/text.h"
#include "block/block_cache.h"
#include "block/chunk_format.h"
#include "block/prefetch.h"
#include "model/serialization.h"
#include "storage/lookup.h"

namespace millrace::block {
namespace {

constexpr uint64_t kFetchedEndBytes = 256 << 10;

// The type of a cached value follows from this part of its key.
enum class CachedPart : uint8_t {
  kFile,
  kLabels,
  kSeries,
  kIndexBytes,
  kSampleBytes,
  kTimeline,
  kDerived
};

BlockCache::Key KeyOfPart(const BlockLocation& block, CachedPart part, uint64_t item) {
  return {block.number, item << 3 | static_cast<uint8_t>(part)};
}

template <typename T>
absl::StatusOr<T> NotingDamage(const BlockLocation& block, absl::StatusOr<T> read) {
  if (absl::IsDataLoss(read.status()) || absl::IsNotFound(read.status()))
    *block.has_met_damage = true;
  return read;
}

// On a miss, load(bytes) returns the value and sets what it is charged.
template <typename T, typename Loader>
absl::StatusOr<std::shared_ptr<const T>> ThroughCache(const BlockLocation& block, CachedPart part,
                                                      uint64_t item, Loader load,
                                                      bool is_pass = false) {
  const BlockCache::Key key = KeyOfPart(block, part, item);
  if (auto found = block.cache->Find(key)) {
    return std::static_pointer_cast<const T>(std::move(found));
  }
  size_t bytes = 0;
  MR_ASSIGN(T loaded, NotingDamage<T>(block, load(bytes)));
  auto value = std::make_shared<const T>(std::move(loaded));
  using enum BlockCache::Admission;
  const bool is_samples =
      is_pass || part == CachedPart::kSampleBytes || part == CachedPart::kTimeline;
  const bool is_bytes = part == CachedPart::kSampleBytes || part == CachedPart::kIndexBytes;
  block.cache->Insert(key, value, bytes,
                      is_samples ? BlockCache::Content::kSamples : BlockCache::Content::kIndex,
                      is_bytes ? kOnSecondMiss : kAtOnce);
  return value;
}

template <typename Page>
absl::Status HoldItem(const BlockReader& block, std::span<const PageEntry> table, uint64_t item,
                      HeldPage<Page>& held, [[maybe_unused]] CacheAs cache_as = CacheAs::kIndex,
                      [[maybe_unused]] PageNeed need = {}) {
  if (held.entry.Holds(item)) return absl::OkStatus();
  const PageEntry* entry = FindPage(table, item);
  if (entry == nullptr) return block.Lacks("a page");
  if constexpr (std::is_same_v<Page, ByteBuffer>) {
    MR_ASSIGN(held.page, block.LoadBytes(*entry, cache_as, need));
  } else {
    MR_ASSIGN(held.page, block.LoadIndexPage<Page>(*entry));
  }
  held.entry = *entry;
  return absl::OkStatus();
}

class RemoteFileView final : public io::ReadableFile {
 public:
  RemoteFileView(RemoteFile& remote, const storage::ReadContext& context)
      : remote_(remote), context_(context) {}

  uint64_t size() const override { return remote_.size(); }
  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    return remote_.Read(offset, out, context_);
  }

 private:
  RemoteFile& remote_;
  const storage::ReadContext& context_;
};

// For a block with a remote copy. Calls read(file), which stays inside `range`, on the first copy
// that serves: the local file, then what fetch() puts in the cache, and then fresh bytes.
template <typename T>
absl::StatusOr<T> ReadAnyCopy(const BlockLocation& block, PageRef range,
                              const storage::ReadContext& context,
                              absl::FunctionRef<absl::Status()> fetch,
                              absl::FunctionRef<absl::StatusOr<T>(const io::ReadableFile&)> read) {
  RemoteFile& remote = *block.remote;
  if (remote.is_local()) {
    OpenFiles& files = block.cache->open_files();
    const auto file = files.Borrow(block.number, block.fs, block.path);
    absl::StatusOr<T> local = file.ok() ? read(**file) : absl::StatusOr<T>(file.status());
    // It may have been opened just as it was removed.
    if (!local.ok() || !remote.is_local()) files.Close(block.number);
    if (local.ok() || !remote.StandsIn(local.status())) return local;
  }
  for (bool is_fresh = false;; is_fresh = true) {
    MR_TRY(fetch());
    absl::StatusOr<T> result = read(RemoteFileView(remote, context));
    // A damaged header may look like that of a newer format.
    if (!absl::IsDataLoss(result.status()) && !absl::IsFailedPrecondition(result.status()))
      return result;
    remote.Forget(range);
    if (!is_fresh) continue;
    remote.ReportDamage(result.status());
    return Annotate(result.status(), "in the bucket");
  }
}

}  // namespace

absl::StatusOr<BlockReader::OpenFile> BlockReader::ReadDirectory(
    const BlockLocation& location, const storage::ReadContext& context) {
  const auto parse = [](const absl::StatusOr<ByteBuffer>& contents,
                        PageReader& pages) -> absl::StatusOr<OpenFile> {
    MR_TRY(contents.status());
    BlockDirectory directory;
    if (!directory.Parse(contents->view(), pages.version())) {
      return pages.Damaged("the directory is malformed", pages.last_page().offset);
    }
    return OpenFile{std::move(pages), std::move(directory)};
  };
  if (location.remote == nullptr) {
    MR_ASSIGN(auto pooled,
              location.cache->open_files().Open(location.number, location.fs, location.path));
    MR_ASSIGN(PageReader pages, PageReader::Open(std::move(pooled), location.path));
    return parse(pages.Read(pages.last_page()), pages);
  }
  // The end of the file has the directory, and of a small block all of the index.
  const uint64_t size = location.remote->size();
  const uint64_t end_bytes = std::min<uint64_t>(size, kFetchedEndBytes);
  return ReadAnyCopy<OpenFile>(
      location, {0, size}, context,
      [&] {
        return location.remote->Fetch({{size - end_bytes, end_bytes}}, context);
      },
      [&](const io::ReadableFile& file) -> absl::StatusOr<OpenFile> {
        MR_ASSIGN(PageReader pages, PageReader::OpenAtEnd(file, location.path));
        return parse(pages.ReadFrom(file, pages.last_page()), pages);
      });
}

absl::StatusOr<BlockReader> BlockReader::Open(std::shared_ptr<const BlockLocation> location,
                                              const storage::ReadContext& context) {
  const auto open = [&](size_t& bytes) {
    absl::StatusOr<OpenFile> file = ReadDirectory(*location, context);
    if (file.ok())
      bytes = sizeof(OpenFile) + 2 * location->path.size() + file->directory.memory_bytes();
    return file;
  };
  auto file = ThroughCache<OpenFile>(*location, CachedPart::kFile, 0, open);
  if (file.ok()) return BlockReader(std::move(location), *std::move(file), context);
  // The next read may find a good copy in its place.
  location->cache->open_files().Close(location->number);
  return file.status();
}

std::optional<BlockReader> BlockReader::Find(std::shared_ptr<const BlockLocation> location) {
  auto file = std::static_pointer_cast<const OpenFile>(
      location->cache->Find(KeyOfPart(*location, CachedPart::kFile, 0)));
  if (file == nullptr) return std::nullopt;
  return BlockReader(std::move(location), std::move(file), {});
}

absl::StatusOr<ByteBuffer> BlockReader::ReadPage(PageRef page, PageNeed need) const {
  if (remote() == nullptr) return file_->pages.Read(page);
  const auto fetch = [&] {
    if (remote()->Has(page)) return absl::OkStatus();
    const bool is_of_series = need.kind >= PageKind::kHourly;
    if (is_of_series && fetcher_ != nullptr && !remote()->is_local())
      return fetcher_->FetchPage(page, need);
    return FetchAround(*this, page, need.kind);
  };
  return ReadAnyCopy<ByteBuffer>(
      *location_, page, context_, fetch,
      [&](const io::ReadableFile& file) { return file_->pages.ReadFrom(file, page); });
}

BlockDescription BlockReader::Describe() const {
  BlockStats stats = {.samples = directory().samples, .bytes = file_->pages.file_bytes()};
  for (const PageEntry& page : directory().series) {
    stats.range.Extend(page.range);
    stats.series = page.end;
  }
  return {version(), stats, directory().origin};
}

void BlockReader::InsertDerived(uint64_t key, std::shared_ptr<const void> value,
                                size_t bytes) const {
  location_->cache->Insert(KeyOfPart(*location_, CachedPart::kDerived, key), std::move(value),
                           bytes, BlockCache::Content::kIndex, BlockCache::Admission::kAtOnce);
}

std::shared_ptr<const void> BlockReader::LookUpDerived(uint64_t key) const {
  return location_->cache->Find(KeyOfPart(*location_, CachedPart::kDerived, key));
}

template <typename Page>
absl::StatusOr<std::shared_ptr<const Page>> BlockReader::LoadIndexPage(
    const PageEntry& entry) const {
  const auto part = std::is_same_v<Page, LabelPage> ? CachedPart::kLabels : CachedPart::kSeries;
  const auto read = [&](size_t& bytes) {
    absl::StatusOr<Page> page = ReadIndexPage<Page>(entry);
    if (page.ok()) bytes = page->memory_bytes();
    return page;
  };
  return ThroughCache<Page>(*location_, part, entry.begin, read, is_pass_);
}

absl::StatusOr<std::shared_ptr<const ByteBuffer>> BlockReader::LoadBytes(const PageEntry& entry,
                                                                         CacheAs cache_as,
                                                                         PageNeed need) const {
  const auto read = [&](size_t& bytes) {
    auto contents = ReadPage(entry.ref, need);
    if (contents.ok()) bytes = contents->capacity();
    return contents;
  };
  std::shared_ptr<const ByteBuffer> page;
  if (cache_as != CacheAs::kNothing) {
    const auto part =
        cache_as == CacheAs::kIndex ? CachedPart::kIndexBytes : CachedPart::kSampleBytes;
    MR_ASSIGN(page, ThroughCache<ByteBuffer>(*location_, part, entry.ref.offset, read));
  } else {
    MR_ASSIGN(ByteBuffer contents, NotingDamage(*location_, ReadPage(entry.ref, need)));
    page = std::make_shared<const ByteBuffer>(std::move(contents));
  }
  if (page->size() == entry.end - entry.begin) return page;
  return Damaged("a page has the wrong length", entry.ref.offset);
}

absl::StatusOr<std::shared_ptr<const Buffer<Timestamp>>> BlockReader::LoadTimeline(
    uint64_t address) const {
  const auto decode = [&](size_t& bytes) -> absl::StatusOr<Buffer<Timestamp>> {
    HeldPage<ByteBuffer> held;
    Buffer<Timestamp> times;
    MR_TRY(ReadTimeline(*this, address, held, times));
    bytes = times.capacity() * sizeof(Timestamp);
    return times;
  };
  return ThroughCache<Buffer<Timestamp>>(*location_, CachedPart::kTimeline, address, decode);
}

absl::StatusOr<std::vector<MetricMetadata>> BlockReader::ReadMetadata(MemoryBudget* memory) const {
  std::vector<MetricMetadata> metadata;
  const PageRef page = directory().metadata;
  if (page.size == 0) return metadata;
  MR_ASSIGN(const ByteBuffer contents, ReadPage(page, {PageKind::kMetadata}));
  ByteReader in(contents.view());
  MemoryReservation reservation(memory);
  MR_TRY(reservation.Grow(contents.size()));
  while (!in.empty()) {
    metadata.push_back(UnpackMetadata(in));
    MR_TRY(reservation.Grow(storage::MetadataBytes({&metadata.back(), 1})));
  }
  if (!in.ok() || std::ranges::adjacent_find(metadata, std::greater_equal()) != metadata.end()) {
    return Damaged("the metadata is malformed", page.offset);
  }
  return metadata;
}

absl::Status BlockReader::Lacks(std::string_view what) const {
  return Damaged(Cat(what, " is missing from the index that ends"),
                 file_->pages.last_page().offset);
}

absl::Status HoldLabel(const BlockReader& block, uint32_t label, HeldPage<LabelPage>& held) {
  return HoldItem(block, block.directory().labels, label, held);
}

absl::Status HoldSeries(const BlockReader& block, uint32_t series, HeldPage<SeriesPage>& held) {
  return HoldItem(block, block.directory().series, series, held);
}

absl::Status HoldByte(const BlockReader& block, std::span<const PageEntry> stream, uint64_t address,
                      HeldPage<ByteBuffer>& held, CacheAs cache_as, PageNeed need) {
  return HoldItem(block, stream, address, held, cache_as, need);
}

absl::Status ReadTimeline(const BlockReader& block, uint64_t address, HeldPage<ByteBuffer>& held,
                          Buffer<Timestamp>& times) {
  MR_TRY(HoldByte(block, block.directory().timelines, address, held, CacheAs::kSamples,
                  {PageKind::kTimelines}));
  ByteReader in(held.page->view().substr(address - held.entry.begin));
  ReadSampleTimes(in, times);
  if (in.ok()) return absl::OkStatus();
  return block.Damaged("a timeline is malformed in the page", held.entry.ref.offset);
}

// A series' label numbers increase, so positions that share a page are mostly adjacent. A page that
// is shared by positions further apart is counted twice.
absl::Status LabelResolver::Hold(const BlockReader& block, uint32_t number, Place& place) {
  MR_TRY(HoldLabel(block, number, place.held));
  page_bytes_ = 0;
  for (const LabelPage* last = nullptr; const Place& one : places_) {
    const LabelPage* const page = one.held.page.get();
    if (page != nullptr && page != std::exchange(last, page)) page_bytes_ += page->memory_bytes();
  }
  return absl::OkStatus();
}

absl::Status LabelResolver::Resolve(const BlockReader& block, std::span<const uint32_t> numbers) {
  if (numbers.size() > places_.size()) {
    places_.resize(numbers.size());
    labels_.resize(numbers.size());
  }
  size_ = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    Place& place = places_[i];
    const uint32_t number = numbers[i];
    if (place.number == number) continue;
    if (!place.held.entry.Holds(number)) MR_TRY(Hold(block, number, place));
    const LabelPage& page = *place.held.page;
    const size_t at = number - place.held.entry.begin;
    labels_[i] = {block.directory().names[page.labels[at].name].name, page.value(at)};
    place.number = number;
  }
  size_ = numbers.size();
  return absl::OkStatus();
}

}  // namespace millrace::block
