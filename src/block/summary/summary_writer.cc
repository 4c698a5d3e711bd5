#include "block/summary/summary_writer.h"

#include "block/summary/summary_group.h"

namespace millrace::block {
namespace {

constexpr size_t kSummaryPageBytes = 16 << 10;
constexpr size_t kWaitingSummaryBytes = 1 << 20;

}  // namespace

SummaryWriter::SummaryWriter(PageWriter& pages)
    : streams_{Stream{{pages, kSummaryPageBytes}}, Stream{{pages, kSummaryPageBytes}}} {}

absl::StatusOr<SummarySizes> SummaryWriter::EndSeries() {
  const SeriesSummaries& made = summarizer_.Finish();
  SummarySizes sizes = {};
  for (const SummaryLevel level : kSummaryLevels) {
    Stream& stream = streams_[level];
    for (std::span<const Summary> rest = made.levels[level]; !rest.empty();) {
      body_.clear();
      const size_t count = PutSummaryGroup(rest, made.histograms, body_);
      const size_t begin = stream.waiting.size();
      PutSigned(stream.waiting, rest[count - 1].times.max);
      PutString(stream.waiting, body_.view());
      stream.record_sizes.push_back(stream.waiting.size() - begin);
      sizes[level] += stream.record_sizes.back();
      rest = rest.subspan(count);
    }
    if (stream.waiting.size() >= kWaitingSummaryBytes) MR_TRY(stream.WriteWaiting());
  }
  return sizes;
}

absl::Status SummaryWriter::Stream::WriteWaiting() {
  for (ByteReader in(waiting.view()); const uint32_t size : record_sizes)
    MR_TRY(pages.Append(in.Bytes(size)));
  waiting.clear();
  record_sizes.clear();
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
  return summarizer_.memory_bytes() + streams_[kHours].waiting.capacity() +
         streams_[kDays].waiting.capacity();
}

}  // namespace millrace::block
