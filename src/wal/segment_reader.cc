#include "wal/segment_reader.h"

#include <algorithm>

#include "base/buffer.h"

namespace millrace::wal {
namespace {

class SegmentReader {
 public:
  SegmentReader(const io::ReadableFile& file, const SegmentRange& range, WalVisitor intact,
                DamageVisitor damaged)
      : file_(file),
        range_(range),
        intact_(intact),
        damaged_(damaged),
        wanted_pages_(range.end_offset ? PagesCovering(*range.end_offset) : range.pages),
        present_pages_(std::min(wanted_pages_, file.size() / kWalPageBytes)) {
    if (range.end_offset) summary_.synced_pages = wanted_pages_;
  }

  absl::StatusOr<SegmentSummary> Read() {
    uint64_t page = std::max(range_.from.offset / kWalPageBytes, kFirstRecordPage);
    while (page < present_pages_) {
      MR_ASSIGN(const PageView view, PageAt(page));
      summary_.synced_pages = std::max(summary_.synced_pages, view.synced_pages);
      if (view.kind == PageView::Kind::kSeal && !range_.end_offset) return summary_;
      if (view.kind == PageView::Kind::kRecords) {
        MR_TRY(VisitFragments(page++, view.fragments));
        continue;
      }
      MR_TRY(LookAhead(page));
      if (page >= summary_.synced_pages) {
        MR_TRY(ReportTornTail(page));
        break;
      }
      MR_ASSIGN(page, SkipDamage(page));
    }
    // A segment has its full size before it gets its name, so no crash leaves it short.
    if (present_pages_ < wanted_pages_) {
      MR_TRY(Report(present_pages_ * kWalPageBytes, wanted_pages_, /*is_torn_tail=*/false));
    }
    return summary_;
  }

 private:
  // Direct reads get no read-ahead, so each must be large.
  static constexpr uint64_t kWindowPages = 256;

  // The view is valid until the next call.
  absl::StatusOr<PageView> PageAt(uint64_t page) {
    if (page < window_start_ || page - window_start_ >= window_.size()) {
      window_start_ = page;
      window_.resize(std::min(kWindowPages, present_pages_ - page));
      MR_TRY(ReadPages(file_, page, window_));
    }
    return DecodePage(window_[page - window_start_], {range_.from.segment, page});
  }

  absl::Status VisitFragments(uint64_t page, std::string_view fragments) {
    const char* const page_bytes = window_[page - window_start_].bytes;
    const auto next_offset = [&] {
      return page * kWalPageBytes +
             (fragments.empty() ? kWalPageBytes : fragments.data() - page_bytes);
    };
    while (!fragments.empty()) {
      const uint64_t start = next_offset();
      if (range_.end_offset && start >= *range_.end_offset) break;
      const FragmentView fragment = TakeFragment(fragments);
      if (start >= range_.from.offset) MR_TRY(VisitFragment(fragment, start, next_offset()));
    }
    return absl::OkStatus();
  }

  absl::Status VisitFragment(const FragmentView& fragment, uint64_t start, uint64_t end) {
    if (fragment.starts_record) {
      record_start_ = start;
      record_.clear();
    }
    if (!record_start_) return absl::OkStatus();  // Its start was damaged.
    const bool is_whole = fragment.starts_record && fragment.ends_record;
    if (!is_whole) record_.append(fragment.bytes);
    if (!fragment.ends_record) return absl::OkStatus();
    record_start_.reset();
    summary_.end = {range_.from.segment, end};
    return intact_(is_whole ? fragment.bytes : record_.view(), *summary_.end);
  }

  // Reads the pages after an invalid one, to find how far the segment was written and synced.
  absl::Status LookAhead(uint64_t page) {
    if (range_.end_offset || std::exchange(has_looked_ahead_, true)) return absl::OkStatus();
    for (; page < present_pages_; ++page) {
      MR_ASSIGN(const PageView view, PageAt(page));
      summary_.synced_pages = std::max(summary_.synced_pages, view.synced_pages);
      if (view.kind == PageView::Kind::kSeal) break;
      if (view.kind != PageView::Kind::kForeign) written_pages_ = page + 1;
    }
    return absl::OkStatus();
  }

  // Reports the damage, and returns the first page after it.
  absl::StatusOr<uint64_t> SkipDamage(uint64_t first) {
    uint64_t page = first + 1;
    for (; page < std::min(present_pages_, summary_.synced_pages); ++page) {
      MR_ASSIGN(const PageView view, PageAt(page));
      if (view.is_valid()) break;
    }
    record_start_.reset();
    MR_TRY(Report(first * kWalPageBytes, page, /*is_torn_tail=*/false));
    return page;
  }

  absl::Status ReportTornTail(uint64_t page) {
    if (!record_start_ && written_pages_ <= page) return absl::OkStatus();
    return Report(record_start_.value_or(page * kWalPageBytes), std::max(written_pages_, page),
                  /*is_torn_tail=*/true);
  }

  absl::Status Report(uint64_t offset, uint64_t end_page, bool is_torn_tail) {
    return damaged_({range_.path, offset, end_page * kWalPageBytes - offset, is_torn_tail});
  }

  const io::ReadableFile& file_;
  const SegmentRange& range_;
  const WalVisitor intact_;
  const DamageVisitor damaged_;
  const uint64_t wanted_pages_;
  const uint64_t present_pages_;

  std::vector<WalPage> window_;
  uint64_t window_start_ = 0;
  ByteBuffer record_;
  std::optional<uint64_t> record_start_;  // While a record waits for its last fragment.
  bool has_looked_ahead_ = false;
  uint64_t written_pages_ = 0;
  SegmentSummary summary_;
};

}  // namespace

absl::StatusOr<SegmentSummary> ReadSegment(const io::ReadableFile& file, const SegmentRange& range,
                                           WalVisitor intact, DamageVisitor damaged) {
  return SegmentReader(file, range, intact, damaged).Read();
}

}  // namespace millrace::wal
