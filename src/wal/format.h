#pragma once

// The layout of a WAL segment. docs/formats/wal.md specifies the bytes.
//
// A segment is a preallocated file of 4 KiB pages. Each append starts a new page, and a record that
// does not fit continues in the next page as another fragment. Each page has a checksum, and says
// how many pages of the segment had been synced when it was written. Here A and B were appended and
// synced together, and then C:
//
//   page      0        1            2          3     4      5...
//   holds     header   A, B start   B's end    C     seal   zeros or old data
//   synced             1            1          3     4
//
// That count tells a crash from corruption. If page 2 is invalid, page 3 proves that it had been
// synced, so it is damaged. If page 3 is invalid and there is no seal, it is a torn tail and is
// dropped. A segment that is followed by another needs no seal: the next header says where it ends.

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

// The unit of writing and of checksums. A page is never rewritten with different records, so a torn
// write cannot damage a record that was synced earlier.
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
  // Where the WAL before this segment ends. Everything up to there is synced, and whatever earlier
  // segments hold after it is ignored.
  WalPosition previous;
};

WalPage EncodeSegmentHeader(const SegmentHeader& header);
// Returns DataLoss if it is damaged or another segment's, and FailedPrecondition if it is newer.
absl::StatusOr<SegmentHeader> ReadSegmentHeader(const io::ReadableFile& file, uint64_t number,
                                                std::string_view path);

// A page's checksum covers its address, so old pages in a recycled segment are not taken for new
// ones.
struct PageAddress {
  uint64_t segment = 0;
  uint64_t page = 0;
};

// An upper bound on the pages that AppendPages() adds.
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
