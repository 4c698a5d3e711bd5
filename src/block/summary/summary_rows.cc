#include "block/summary/summary_rows.h"

#include "block/summary/summary_group.h"
#include "codec/column/histogram_column.h"

namespace millrace::block {
namespace {

constexpr size_t kMaxHeldHistogramBytes = 512 << 10;

}  // namespace

void SummaryRows::Clear() {
  total_ = histogram_bytes_ = 0;
  held_.clear();
  histograms_.clear();
  records_.Clear();
}

bool SummaryRows::is_full() const {
  return held_.size() >= kMaxGroupSummaries || histogram_bytes_ >= kMaxHeldHistogramBytes;
}

Summary& SummaryRows::Append(const Summary& summary, const Histogram* sample) {
  ++total_;
  Summary& added = held_.emplace_back(summary);
  if (sample == nullptr) return added;
  for (FloatBits* const index : {&added.first, &added.tail, &added.last}) {
    *index = histograms_.size();
    histograms_.push_back(*sample);
    histogram_bytes_ += sizeof(Histogram) + sizeof(int64_t) * codec::HistogramWeight(*sample);
  }
  return added;
}

void SummaryRows::Encode() {
  ByteBuffer body;
  for (std::span<const Summary> rest = held_; !rest.empty();) {
    body.clear();
    const size_t count = PutSummaryGroup(rest, histograms_, body);
    const size_t begin = records_.bytes.size();
    PutSigned(records_.bytes, rest[count - 1].times.max);
    PutString(records_.bytes, body.view());
    records_.sizes.push_back(records_.bytes.size() - begin);
    rest = rest.subspan(count);
  }
  held_.clear();
  histograms_.clear();
  histogram_bytes_ = 0;
}

size_t SummaryRows::memory_bytes() const {
  return held_.capacity() * sizeof(Summary) + histogram_bytes_ + records_.bytes.capacity();
}

}  // namespace millrace::block
