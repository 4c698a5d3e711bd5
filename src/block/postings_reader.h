#pragma once

#include <string_view>

#include "block/block_reader.h"
#include "block/postings.h"
#include "block/series_bitmap.h"

namespace millrace::block {

// Reads the postings of one block's labels. The arguments must outlive it.
class PostingsReader {
 public:
  PostingsReader(const BlockReader& block, const storage::ReadContext& context)
      : block_(block), context_(context), reservation_(context.memory) {}

  // Calls visit(run) for the runs of consecutive series inside `window`, in increasing order. A run
  // may be empty.
  template <typename Visit>
  absl::Status ForEachRun(const PostingsRef& list, SeriesWindow window, Visit visit) {
    MR_ASSIGN(const std::string_view steps, ReadSteps(list));
    const auto add = [&](uint64_t begin, uint64_t end) { visit(window.Intersect({begin, end})); };
    if (ReadPostings(list.first_series, steps, window.end, add)) return absl::OkStatus();
    return block_.Damaged("postings are malformed in the page", page_.entry.ref.offset);
  }

 private:
  // Valid until the next call.
  absl::StatusOr<std::string_view> ReadSteps(const PostingsRef& list);

  const BlockReader& block_;
  const storage::ReadContext& context_;
  MemoryReservation reservation_;
  HeldPage<ByteBuffer> page_;
  ByteBuffer joined_;
};

}  // namespace millrace::block
