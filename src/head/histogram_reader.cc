#include "head/histogram_reader.h"

#include "model/histogram_packing.h"
#include "model/serialization.h"

namespace millrace::head {
namespace {

// The high bits of a run's last byte may be changing, but are not used.
__attribute__((no_sanitize("thread"))) inline uint64_t LoadRunByte(const char* at) {
  return static_cast<uint8_t>(*at);
}

}  // namespace

// Only for a byte that has a bit of the sample: a later one may lie behind a link not yet written.
inline void HistogramReader::LoadByte() {
  if (at_ == link_) [[unlikely]] {
    at_ = arena_ + OffsetOf(Load<SliceId>(link_));
    link_ = at_ + kRunSliceBytes - kRunLinkBytes;
  }
  word_ |= LoadRunByte(at_++) << bits_;
  bits_ += 8;
}

// `count` is at most 56.
inline uint64_t HistogramReader::Take(unsigned count) {
  while (bits_ < count) LoadByte();
  const uint64_t taken = word_ & ((uint64_t{1} << count) - 1);
  word_ >>= count;
  bits_ -= count;
  return taken;
}

// Takes the one that ends them too.
inline uint64_t HistogramReader::TakeZeros() {
  uint64_t zeros = 0;
  while (word_ == 0) {
    zeros += std::exchange(bits_, 0);
    LoadByte();
  }
  const unsigned more = std::countr_zero(word_);
  word_ >>= more + 1;
  bits_ -= more + 1;
  return zeros + more;
}

inline uint64_t HistogramReader::TakeSmall(unsigned order) {
  const unsigned bits = TakeZeros() + order;
  return (uint64_t{1} << bits | Take(bits)) - (uint64_t{1} << order);
}

inline uint64_t HistogramReader::TakeSized(unsigned& width, unsigned order) {
  width += UnZigZag(TakeSmall(order));
  if (width == 0) return 0;
  const unsigned bits = width - 1;
  if (bits <= 56) return uint64_t{1} << bits | Take(bits);
  const uint64_t low = Take(8);
  return uint64_t{1} << bits | Take(bits - 8) << 8 | low;
}

void HistogramReader::ReadEvents() {
  std::vector<HistogramCount>& positive = histogram_.positive.counts;
  std::vector<HistogramCount>& negative = histogram_.negative.counts;
  const size_t buckets = positive.size() + negative.size();
  histogram_.sum += TakeSized(sum_width_, kSumWidthOrder);
  const uint64_t events = TakeSmall(kEventCountOrder) + 1;
  const unsigned plain_bits = RiceBits(buckets + kCellsBesideBuckets, events);
  if (!histogram_.is_float) histogram_.count += events;
  for (size_t event = 0, cell = 0; event < events; ++event) {
    cell += TakeZeros() << plain_bits;
    cell += Take(plain_bits);
    if (cell < positive.size()) {
      ++positive[cell];
    } else if (cell < buckets) {
      ++negative[cell - positive.size()];
    } else if (cell == buckets) {
      ++histogram_.zero_count;
    } else if (histogram_.is_float) {
      ++histogram_.count;
    }
  }
}

void HistogramReader::ReadDense() {
  histogram_.sum += UnZigZag(TakeSized(sum_width_, kSumWidthOrder));
  const bool is_float = histogram_.is_float;
  unsigned width = 0;
  uint64_t added = 0;
  const auto change = [&](HistogramCount& cell) {
    const HistogramCount before = cell;
    cell = ChangedCount(is_float, before, TakeSized(width, kCellWidthOrder));
    return cell - before;
  };
  for (HistogramCount& cell : histogram_.positive.counts) added += change(cell);
  for (HistogramCount& cell : histogram_.negative.counts) added += change(cell);
  added += change(histogram_.zero_count);
  change(histogram_.count);
  if (!is_float) histogram_.count += added;
}

void HistogramReader::ReadWhole() {
  packed_.resize(TakeSmall(kWholeSizeOrder));
  for (char& byte : packed_) byte = static_cast<char>(Take(8));
  ByteReader in(packed_);
  UnpackHistogram(in, histogram_);
}

const Histogram& HistogramReader::Read(const StreamPiece::HistogramAt& sample) {
  if (sample.new_run != kNoSlice) {
    at_ = arena_ + OffsetOf(sample.new_run);
    link_ = at_ + kRunSliceBytes - kRunLinkBytes;
    word_ = bits_ = sum_width_ = 0;
  }
  if (Take(1) == 1) {
    ReadEvents();
  } else if (Take(1) == 1) {
    Take(1) == 0 ? ReadDense() : ReadWhole();
  }
  return histogram_;
}

}  // namespace millrace::head
