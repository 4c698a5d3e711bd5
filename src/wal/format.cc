#include "wal/format.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/bytes.h"
#include "base/crc32c.h"
#include "base/text.h"
#include "io/files.h"

namespace millrace::wal {
namespace {

constexpr io::FileFormat kSegmentFormat = {.magic = "MRWL", .version = 1};
constexpr size_t kSegmentHeaderBytes = io::FileFormat::kHeaderBytes + 4 * 8 + 4;
constexpr std::string_view kSegmentSuffix = ".wal";

// The fields of a page, after the segment's number.
constexpr size_t kChecksumAt = 8;
constexpr size_t kSyncedPagesAt = 12;
constexpr size_t kUsedBytesAt = 16;
constexpr size_t kFragmentsAt = 18;
constexpr size_t kPageRoom = kWalPageBytes - kFragmentsAt;

// A fragment starts with a 16-bit tag.
constexpr size_t kTagBytes = 2;
constexpr uint16_t kLengthMask = 0x0fff;
constexpr uint16_t kStartsRecord = 0x4000;
constexpr uint16_t kEndsRecord = 0x8000;

std::string SegmentName(uint64_t number) {
  return Cat(absl::Dec(number, absl::kZeroPad10), kSegmentSuffix);
}

uint32_t PageChecksum(const WalPage& page, PageAddress address, size_t used) {
  std::array<char, 16> seed;
  Store(Store(seed.data(), address.segment), address.page);
  return Crc32c({page.bytes + kSyncedPagesAt, kFragmentsAt - kSyncedPagesAt + used},
                Crc32c({seed.data(), seed.size()}));
}

void FinishPage(WalPage& page, PageAddress address, uint64_t synced_pages, size_t used) {
  Store(page.bytes, address.segment);
  Store(page.bytes + kSyncedPagesAt, static_cast<uint32_t>(synced_pages));
  Store(page.bytes + kUsedBytesAt, static_cast<uint16_t>(used));
  Store(page.bytes + kChecksumAt, PageChecksum(page, address, used));
}

bool AreWholeFragments(std::string_view fragments) {
  ByteReader reader(fragments);
  while (!reader.empty()) reader.Bytes(reader.Fixed<uint16_t>() & kLengthMask);
  return reader.ok();
}

}  // namespace

absl::Status ReadPages(const io::ReadableFile& file, uint64_t first, std::span<WalPage> pages) {
  return file.Read(first * kWalPageBytes,
                   {reinterpret_cast<char*>(pages.data()), pages.size_bytes()});
}

std::string SegmentPath(std::string_view dir, uint64_t number) {
  return io::JoinPath(dir, SegmentName(number));
}

std::optional<uint64_t> ParseSegmentName(std::string_view name) {
  uint64_t number = 0;
  std::from_chars(name.data(), name.data() + name.size(), number);
  if (number == 0 || name != SegmentName(number)) return std::nullopt;
  return number;
}

WalPage EncodeSegmentHeader(const SegmentHeader& header) {
  ByteBuffer out;
  kSegmentFormat.PutHeader(out);
  PutFixed(out, header.number);
  PutFixed(out, header.pages);
  PutFixed(out, header.previous.segment);
  PutFixed(out, header.previous.offset);
  PutFixed(out, Crc32c(out.view()));
  WalPage page = {};
  out.view().copy(page.bytes, out.size());
  return page;
}

absl::StatusOr<SegmentHeader> ReadSegmentHeader(const io::ReadableFile& file, uint64_t number,
                                                std::string_view path) {
  std::string bytes(std::min<uint64_t>(kSegmentHeaderBytes, file.size()), '\0');
  MR_TRY(file.Read(0, bytes));
  MR_TRY(kSegmentFormat.CheckHeader(bytes, path));
  ByteReader reader(bytes);
  reader.Bytes(io::FileFormat::kHeaderBytes);
  const SegmentHeader header = {.number = reader.Fixed<uint64_t>(),
                                .pages = reader.Fixed<uint64_t>(),
                                .previous = {reader.Fixed<uint64_t>(), reader.Fixed<uint64_t>()}};
  const uint32_t checksum = Crc32c({bytes.data(), bytes.size() - reader.remaining()});
  if (reader.Fixed<uint32_t>() != checksum || !reader.ok() || header.number != number ||
      header.previous.segment >= number) {
    return absl::DataLossError(Cat(path, " has a damaged header"));
  }
  return header;
}

uint64_t MaxPagesFor(std::span<const std::string_view> records) {
  // A page may start with the tag of a continued record, and end with too little room for a tag.
  constexpr uint64_t kMinPerPage = kPageRoom - 2 * kTagBytes;
  uint64_t bytes = 0;
  for (const std::string_view record : records) bytes += kTagBytes + record.size();
  return (bytes + kMinPerPage - 1) / kMinPerPage;
}

void AppendPages(std::span<const std::string_view> records, PageAddress unsynced,
                 std::vector<WalPage>& pages) {
  size_t next = 0;
  size_t taken = 0;  // Of records[next].
  while (next < records.size()) {
    WalPage& page = pages.emplace_back();
    size_t used = 0;
    while (next < records.size() && used + kTagBytes < kPageRoom) {
      const std::string_view piece = records[next].substr(taken, kPageRoom - used - kTagBytes);
      const bool ends = taken + piece.size() == records[next].size();
      const uint16_t tag =
          piece.size() | (taken == 0 ? kStartsRecord : 0) | (ends ? kEndsRecord : 0);
      piece.copy(Store(page.bytes + kFragmentsAt + used, tag), piece.size());
      used += kTagBytes + piece.size();
      taken = ends ? 0 : taken + piece.size();
      if (ends) ++next;
    }
    FinishPage(page, {unsynced.segment, unsynced.page + pages.size() - 1}, unsynced.page, used);
  }
}

WalPage EncodeSeal(PageAddress address) {
  WalPage page = {};
  FinishPage(page, address, /*synced_pages=*/address.page, /*used=*/0);
  return page;
}

PageView DecodePage(const WalPage& page, PageAddress address) {
  const size_t used = Load<uint16_t>(page.bytes + kUsedBytesAt);
  const bool is_named = Load<uint64_t>(page.bytes) == address.segment;
  const bool is_summed = used <= kPageRoom && Load<uint32_t>(page.bytes + kChecksumAt) ==
                                                  PageChecksum(page, address, used);
  if (!is_named && !is_summed) return {.kind = PageView::Kind::kForeign};
  if (!is_named || !is_summed) return {.kind = PageView::Kind::kBroken};
  const PageView view = {.kind = used == 0 ? PageView::Kind::kSeal : PageView::Kind::kRecords,
                         .synced_pages = Load<uint32_t>(page.bytes + kSyncedPagesAt),
                         .fragments = {page.bytes + kFragmentsAt, used}};
  if (view.synced_pages <= address.page && AreWholeFragments(view.fragments)) return view;
  return {.kind = PageView::Kind::kBroken};
}

FragmentView TakeFragment(std::string_view& fragments) {
  const auto tag = Load<uint16_t>(fragments.data());
  const std::string_view bytes = fragments.substr(kTagBytes, tag & kLengthMask);
  fragments.remove_prefix(kTagBytes + bytes.size());
  return {bytes, (tag & kStartsRecord) != 0, (tag & kEndsRecord) != 0};
}

}  // namespace millrace::wal
