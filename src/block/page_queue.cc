#include "block/page_queue.h"

#include <algorithm>

namespace millrace::block {
namespace {

// Reached only if a thread stands still with pages that it should pack.
constexpr size_t kMaxWaitingPageBytes = 32 << 20;

}  // namespace

void QueuedPage::Pack() {
  std::call_once(once_, [this] {
    packed_ = PackedPage::Of(contents_.view(), packing_);
    contents_ = {};
    is_packed_ = true;
  });
}

void PageQueue::Add(ByteBuffer contents, Packing packing, PageTable& table) {
  const size_t bytes = contents.size();
  waiting_.push_back({std::make_shared<QueuedPage>(std::move(contents), packing), bytes, &table,
                      table.size() - 1});
  waiting_bytes_ += bytes;
  ++not_handed_out_;
}

void PageQueue::HandOut(QueuedPages& out) {
  for (; not_handed_out_ > 0; --not_handed_out_)
    out.push_back(waiting_[waiting_.size() - not_handed_out_].page);
}

absl::Status PageQueue::WritePacked() {
  while (!waiting_.empty()) {
    const Waiting& next = waiting_.front();
    if (waiting_bytes_ > kMaxWaitingPageBytes) next.page->Pack();
    if (!next.page->is_packed_) break;
    MR_ASSIGN((*next.table)[next.entry].ref, file_.Write(std::move(next.page->packed_)));
    waiting_bytes_ -= next.bytes;
    waiting_.pop_front();
    not_handed_out_ = std::min(not_handed_out_, waiting_.size());
  }
  return absl::OkStatus();
}

absl::Status PageQueue::WriteAll(RunTasks run) {
  run(waiting_.size(), [this](size_t i) { waiting_[i].page->Pack(); });
  return WritePacked();
}

void PageTableWriter::Append(std::string_view record, TimeRange range) {
  if (pending_.empty()) first_range_ = range;
  pending_.append(record);
  if (pending_.size() >= page_bytes_) EndPage();
}

[[gnu::noinline]] void PageTableWriter::EndPage(bool is_noise) {
  if (pending_.empty()) return;
  const Packing packing = is_noise ? Packing{Packing::kNoise} : Packing::OfPage(table_.size());
  table_.push_back({{}, written_, size(), first_range_});
  written_ = size();
  ByteBuffer contents;
  contents.append(pending_);
  pending_.clear();
  pages_.Add(std::move(contents), packing, table_);
}

}  // namespace millrace::block
