#include "block/summary/summary_writer.h"

#include <algorithm>

namespace millrace::block {
namespace {

constexpr size_t kSummaryPageBytes = 16 << 10;
constexpr size_t kWaitingSummaryBytes = 1 << 20;

}  // namespace

SummaryWriter::SummaryWriter(PageWriter& pages)
    : streams_{Stream{{pages, kSummaryPageBytes}}, Stream{{pages, kSummaryPageBytes}}} {}

absl::StatusOr<SummarySizes> SummaryWriter::EndSeries() {
  summarizer_.EndSeries();
  SummarySizes sizes = {};
  for (const SummaryLevel level : kSummaryLevels) {
    Stream& stream = streams_[level];
    const SummaryRecords& made = summarizer_.records(level);
    sizes[level] = made.bytes.size();
    stream.waiting.bytes.append(made.bytes.view());
    std::ranges::copy(made.sizes, std::back_inserter(stream.waiting.sizes));
    if (stream.waiting.bytes.size() >= kWaitingSummaryBytes) MR_TRY(stream.WriteWaiting());
  }
  return sizes;
}

absl::Status SummaryWriter::Stream::WriteWaiting() {
  for (ByteReader in(waiting.bytes.view()); const uint32_t size : waiting.sizes)
    MR_TRY(pages.Append(in.Bytes(size)));
  waiting.Clear();
  return absl::OkStatus();
}

absl::StatusOr<SummaryTables> SummaryWriter::Finish() {
  SummaryTables tables;
  for (const SummaryLevel level : kSummaryLevels) {
    MR_TRY(streams_[level].WriteWaiting());
    MR_ASSIGN(tables[level], streams_[level].pages.Finish());
  }
  return tables;
}

size_t SummaryWriter::memory_bytes() const {
  return summarizer_.memory_bytes() + streams_[kHours].waiting.bytes.capacity() +
         streams_[kDays].waiting.bytes.capacity();
}

}  // namespace millrace::block
