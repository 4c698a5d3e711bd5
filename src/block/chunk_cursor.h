#pragma once

#include <algorithm>

#include "block/block_reader.h"
#include "block/chunk_decoder.h"

namespace millrace::block {

// Moves forward through a series' chunks of samples, or of exemplars, without decoding them.
class ChunkCursor {
 public:
  // `block` must outlive the cursor.
  explicit ChunkCursor(const BlockReader& block) : block_(block) {}

  // The chunks lie at the addresses from `begin` to `end`, in `pages`, and at times in `times`.
  void Start(const PageTable& pages, uint64_t begin, uint64_t end, TimeRange times,
             CacheAs cache_as) {
    pages_ = &pages;
    next_ = begin;
    end_ = end;
    times_ = times;
    cache_as_ = cache_as;
  }

  // Leaves out the pages that lie wholly before `from`.
  void SkipPagesBefore(Timestamp from) {
    if (from <= times_.min || at_end()) return;
    if (held_.entry.Holds(next_) && held_.entry.Holds(end_ - 1)) return;
    const auto inner = std::ranges::upper_bound(*pages_, next_, {}, &PageEntry::begin);
    const auto after = std::partition_point(inner, pages_->end(), [&](const PageEntry& page) {
      return page.begin < end_ && page.range.min < from;
    });
    if (after != inner) next_ = after[-1].begin;
  }

  bool at_end() const { return next_ >= end_; }

  // Passes one chunk, and gives it unless it ends before `range`. Stops after one that ends later.
  absl::Status Take(TimeRange range, ChunkView& chunk) {
    if (!held_.entry.Holds(next_))
      MR_TRY(HoldByte(block_, *pages_, next_, held_, cache_as_, {PageKind::kData, range.min}));
    const std::string_view rest =
        held_.page->view().substr(next_ - held_.entry.begin, end_ - next_);
    ByteReader in(rest);
    const uint64_t head = in.Varint();
    const Timestamp last_time = head % 2 == 1 ? in.Signed() : times_.max;
    const std::string_view body = in.Bytes(head == 0 ? end_ - next_ - 1 : head / 2);
    if (body.empty()) return block_.Damaged("a chunk is cut short in the page", page_offset());
    // Exemplars may go on at the same time in the next chunk, so only a later end stops the run.
    next_ = last_time > range.max ? end_ : next_ + (rest.size() - in.remaining());
    if (last_time >= range.min) chunk = {body, page_offset(), last_time, held_.page->view()};
    return absl::OkStatus();
  }

  uint64_t page_offset() const { return held_.entry.ref.offset; }
  size_t memory_bytes() const { return held_.page == nullptr ? 0 : held_.page->capacity(); }

 private:
  const BlockReader& block_;
  const PageTable* pages_ = nullptr;
  uint64_t next_ = 0;
  uint64_t end_ = 0;
  TimeRange times_;
  CacheAs cache_as_ = CacheAs::kSamples;
  HeldPage<ByteBuffer> held_;
};

}  // namespace millrace::block
