#include "block/summary/summary_cursor.h"

namespace millrace::block {

void SummaryCursor::Start(const BlockReader& block, const SeriesPage& page, size_t series,
                          SummaryLevel level) {
  const SeriesPage::Summaries& stream = page.summaries[level];
  block_ = &block;
  pages_ = stream.pages;
  kind_ = level == kHours ? PageKind::kHourly : PageKind::kDaily;
  exists_ = stream.Has(series);
  next_ = exists_ ? stream.starts[series] : 0;
  end_ = exists_ ? stream.starts[series + 1] : 0;
  group_.Clear();
}

absl::StatusOr<bool> SummaryCursor::MoveToGroup(Timestamp time) {
  while (next_ < end_) {
    group_.Clear();
    MR_TRY(HoldByte(*block_, pages_, next_, page_, CacheAs::kIndex, {kind_}));
    const std::string_view rest =
        page_.page->view().substr(next_ - page_.entry.begin, end_ - next_);
    ByteReader in(rest);
    group_end_ = in.Signed();
    const std::string_view body = in.String();
    if (!in.ok()) return Malformed();
    next_ += rest.size() - in.remaining();
    if (group_end_ < time) continue;
    group_.Parse(body);
    const int64_t* const ends = group_[SummaryColumn::kLastTime];
    if (!group_.ok() || ends[group_.size() - 1] != group_end_) return Malformed();
    row_ = std::lower_bound(ends, ends + group_.size(), time) - ends;
    return true;
  }
  return false;
}

absl::Status SummaryCursor::Malformed() const {
  return block_->Damaged("a group of summaries is malformed in the page", page_.entry.ref.offset);
}

size_t SummaryCursor::memory_bytes() const {
  return group_.memory_bytes() + (page_.page == nullptr ? 0 : page_.page->capacity());
}

}  // namespace millrace::block
