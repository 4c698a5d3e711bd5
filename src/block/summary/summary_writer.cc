#include "block/summary/summary_writer.h"

#include <utility>

namespace millrace::block {
namespace {

constexpr size_t kSummaryPageBytes = 16 << 10;
constexpr size_t kWaitingSummaryBytes = 1 << 20;

}  // namespace

SummaryWriter::SummaryWriter(PageWriter& pages)
    : streams_{Stream{{pages, kSummaryPageBytes}}, Stream{{pages, kSummaryPageBytes}}} {}

void SummaryWriter::Add(SummaryLevel level, std::string_view group) {
  streams_[level].waiting.bytes.append(group);
  streams_[level].waiting.sizes.push_back(group.size());
  sizes_[level] += group.size();
}

absl::StatusOr<SummarySizes> SummaryWriter::EndSeries() {
  for (Stream& stream : streams_) {
    if (stream.waiting.bytes.size() >= kWaitingSummaryBytes) MR_TRY(stream.WriteWaiting());
  }
  return std::exchange(sizes_, {});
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
  return streams_[kHours].waiting.bytes.capacity() + streams_[kDays].waiting.bytes.capacity();
}

}  // namespace millrace::block
