#pragma once

// The bytes of a log segment, as docs/formats/wal.md gives them.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "wal/wal.h"

namespace millrace::wal {

inline constexpr uint64_t kWalPageBytes = 4096;
// Page 0 holds the segment's header.
inline constexpr uint64_t kFirstRecordPage = 1;

// The unit of writing and of checking. No page is written again with other records in it, so a
// torn write cannot reach a record that was synced before.
struct alignas(io::kDirectAlignment) WalPage {
  char bytes[kWalPageBytes];
};
static_assert(sizeof(WalPage) == kWalPageBytes);

constexpr uint64_t PagesCovering(uint64_t bytes) {
  return (bytes + kWalPageBytes - 1) / kWalPageBytes;
}

inline std::string_view BytesOfPages(std::span<const WalPage> pages) {
  return {reinterpret_cast<const char*>(pages.data()), pages.size_bytes()};
}

absl::Status ReadPages(const io::ReadableFile& file, uint64_t first, std::span<WalPage> pages);

std::string SegmentPath(std::string_view dir, uint64_t number);
std::optional<uint64_t> ParseSegmentName(std::string_view name);

struct SegmentHeader {
  uint64_t number = 0;
  uint64_t pages = 0;
  // Where the log before this segment ends. All up to there is synced, and all after it is void.
  WalPosition previous;
};

WalPage EncodeSegmentHeader(const SegmentHeader& header);
// Returns DataLoss if it is damaged or another segment's, and FailedPrecondition if it is newer.
absl::StatusOr<SegmentHeader> ReadSegmentHeader(const io::ReadableFile& file, uint64_t number,
                                                std::string_view path);

// A page's checksum covers its address, so it is valid nowhere else.
struct PageAddress {
  uint64_t segment = 0;
  uint64_t page = 0;
};

// No fewer than AppendPages() adds.
uint64_t MaxPagesFor(std::span<const std::string_view> records);

// Adds new pages that hold `records`. `unsynced` is the address of pages[0], and all pages before
// that one are synced.
void AppendPages(std::span<const std::string_view> records, PageAddress unsynced,
                 std::vector<WalPage>& pages);

// A page that says that the segment ends here, and that all before it is synced.
WalPage EncodeSeal(PageAddress address);

struct PageView {
  enum class Kind {
    kRecords,
    kSeal,
    kBroken,   // Written for this address, but not as it is now.
    kForeign,  // Zeros, or left from the file's earlier use, or damaged beyond recognition.
  };

  bool is_valid() const { return kind == Kind::kRecords || kind == Kind::kSeal; }

  Kind kind = Kind::kForeign;
  uint64_t synced_pages = 0;  // Of the segment, when this page was written.
  std::string_view fragments;
};

PageView DecodePage(const WalPage& page, PageAddress address);

// The part of a record that lies in one page.
struct FragmentView {
  std::string_view bytes;
  bool starts_record = false;
  bool ends_record = false;
};

// Takes the first fragment off the `fragments` of a valid page.
FragmentView TakeFragment(std::string_view& fragments);

}  // namespace millrace::wal
