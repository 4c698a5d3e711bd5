#include "block/summary/summary_writer.h"

#include <utility>

namespace millrace::block {
namespace {

constexpr size_t kSummaryPageBytes = 16 << 10;
constexpr size_t kWaitingSummaryBytes = 1 << 20;

}  // namespace

SummaryWriter::SummaryWriter(PageQueue& pages)
    : streams_{Stream{{pages, kSummaryPageBytes}}, Stream{{pages, kSummaryPageBytes}}} {}

void SummaryWriter::Add(SummaryLevel level, std::string_view group) {
  streams_[level].waiting.bytes.append(group);
  streams_[level].waiting.sizes.push_back(group.size());
  sizes_[level] += group.size();
}

SummarySizes SummaryWriter::EndSeries() {
  for (Stream& stream : streams_) {
    if (stream.waiting.bytes.size() >= kWaitingSummaryBytes) stream.WriteWaiting();
  }
  return std::exchange(sizes_, {});
}

void SummaryWriter::Stream::WriteWaiting() {
  for (ByteReader in(waiting.bytes.view()); const uint32_t size : waiting.sizes)
    pages.Append(in.Bytes(size));
  waiting.Clear();
}

void SummaryWriter::Finish() {
  for (Stream& stream : streams_) {
    stream.WriteWaiting();
    stream.pages.EndPage();
  }
}

size_t SummaryWriter::memory_bytes() const {
  return streams_[kHours].waiting.bytes.capacity() + streams_[kDays].waiting.bytes.capacity();
}

}  // namespace millrace::block
