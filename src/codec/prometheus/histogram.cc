#include "codec/prometheus/histogram.h"

#include <cmath>

#include "codec/prometheus/fields.h"

namespace millrace::codec {
namespace {

constexpr size_t kHistogramHeaderBytes = 3;
// The time, the count, the zero count and the sum.
constexpr size_t kScalarsPerHistogram = 4;

void PutZeroThreshold(FloatBits threshold, MsbBitWriter& out) {
  // Codes 1 to 254 stand for 2^-243 to 2^10.
  const int64_t code = static_cast<int64_t>(threshold >> 52) - 1023 + 244;
  if (threshold == 0) {
    out.Put(0, 8);
  } else if (threshold << 12 == 0 && code >= 1 && code <= 254) {
    out.Put(code, 8);
  } else {
    out.Put(255, 8);
    out.PutWide(threshold, 64);
  }
}

void PutChunkSpans(const std::vector<BucketSpan>& spans, MsbBitWriter& out) {
  PutVarbitUnsigned(spans.size(), out);
  for (const BucketSpan& span : spans) {
    PutVarbitUnsigned(span.length, out);
    PutVarbitSigned(span.offset, out);
  }
}

void PutCustomBound(FloatBits bound, MsbBitWriter& out) {
  constexpr double kMaxThousandths = 33'554'430;
  const double thousandths = std::round(FromBits(bound) * 1000);
  if (!std::signbit(thousandths) && thousandths <= kMaxThousandths &&
      ToBits(thousandths / 1000) == bound) {
    PutVarbitUnsigned(static_cast<uint64_t>(thousandths) + 1, out);
  } else {
    out.Put(0, 1);
    out.PutWide(bound, 64);
  }
}

// One number of a histogram, followed from sample to sample.
class ChunkColumn {
 public:
  // Returns `value`.
  uint64_t Start(uint64_t value) { return last_ = value; }

  void PutInteger(uint64_t value, MsbBitWriter& out) {
    const uint64_t step = value - std::exchange(last_, value);
    PutVarbitSigned(static_cast<int64_t>(step - std::exchange(step_, step)), out);
  }
  void PutFloat(FloatBits value, MsbBitWriter& out) {
    window_.Put(value ^ std::exchange(last_, value), out);
  }

 private:
  uint64_t last_ = 0;
  uint64_t step_ = 0;
  XorWindow window_;
};

// Writes the samples of one chunk.
class ChunkRowWriter {
 public:
  ChunkRowWriter(const BucketLayout& positive, const BucketLayout& negative, MsbBitWriter out)
      : positive_(positive),
        negative_(negative),
        buckets_(positive.size() + negative.size()),
        out_(out) {}

  char* end() const { return out_.end(); }
  uint8_t start_header() const { return starts_.header(); }

  void PutStart(size_t index, Timestamp time, Timestamp start) {
    starts_.Put(index, time, start, out_);
  }

  void PutFirst(Timestamp time, const Histogram& histogram) {
    PutVarbitSigned(static_cast<int64_t>(time_.Start(time)), out_);
    const bool live = !histogram.is_stale();
    for (const uint64_t count : {count_.Start(live ? histogram.count : 0),
                                 zero_count_.Start(live ? histogram.zero_count : 0)}) {
      histogram.is_float ? out_.PutWide(count, 64) : PutVarbitUnsigned(count, out_);
    }
    out_.PutWide(sum_.Start(histogram.sum), 64);
    if (!live) return;
    FillRow(histogram);
    for (size_t i = 0; i < row_.size(); ++i) {
      const uint64_t value = buckets_[i].Start(row_[i]);
      histogram.is_float ? out_.PutWide(value, 64)
                         : PutVarbitSigned(static_cast<int64_t>(value), out_);
    }
  }

  void PutLater(Timestamp time, const Histogram& histogram) {
    time_.PutInteger(time, out_);
    if (histogram.is_stale()) {
      // Readers ignore a marker's counts and expect no buckets. A zero bit is "no change".
      out_.Put(0, 2);
      sum_.PutFloat(histogram.sum, out_);
      return;
    }
    const auto put = [&](ChunkColumn& column, uint64_t value) {
      histogram.is_float ? column.PutFloat(value, out_) : column.PutInteger(value, out_);
    };
    put(count_, histogram.count);
    put(zero_count_, histogram.zero_count);
    sum_.PutFloat(histogram.sum, out_);
    FillRow(histogram);
    for (size_t i = 0; i < row_.size(); ++i) put(buckets_[i], row_[i]);
  }

 private:
  // An integer bucket is stored as its difference from the one before it on its side.
  void FillRow(const Histogram& histogram) {
    row_.clear();
    positive_.Spread(histogram.positive, row_);
    negative_.Spread(histogram.negative, row_);
    if (histogram.is_float) return;
    for (size_t i = row_.size(); i-- > 1;) {
      if (i != positive_.size()) row_[i] -= row_[i - 1];
    }
  }

  const BucketLayout& positive_;
  const BucketLayout& negative_;
  ChunkColumn time_;
  ChunkColumn count_;
  ChunkColumn zero_count_;
  ChunkColumn sum_;
  std::vector<ChunkColumn> buckets_;
  std::vector<HistogramCount> row_;
  ChunkStartTimes starts_;
  MsbBitWriter out_;
};

}  // namespace

bool HistogramChunkEncoder::Accepts(const Histogram& next) const {
  if (empty()) return true;
  const Histogram& last = queue_.back().histogram;
  if (next.reset_hint != ResetHint::kGauge) {
    return next.reset_hint == ResetHint::kNoReset && Continues(last, next);
  }
  if (last.reset_hint != ResetHint::kGauge || last.is_float != next.is_float) return false;
  if (last.is_stale() || next.is_stale()) return next.is_stale();
  return last.schema == next.schema && last.zero_threshold == next.zero_threshold &&
         last.custom_bounds == next.custom_bounds;
}

void HistogramChunkEncoder::Add(Timestamp time, const Histogram& histogram, Timestamp start) {
  queue_.push_back({time, start, histogram});
  Widen(histogram);
}

bool HistogramChunkEncoder::HasFullChunk() const {
  // Each number takes a bit or more.
  const size_t fewest_bits =
      queue_.size() * kScalarsPerHistogram + live_ * (positive_.size() + negative_.size());
  return !empty() && IsFull(fewest_bits / 8, queue_.size());
}

PromChunkView HistogramChunkEncoder::Take() {
  ChunkRowWriter rows(positive_, negative_, StartChunk());
  const PromEncoding encoding = NextEncoding();
  const bool with_starts = HoldsStartTimes(encoding);
  size_t count = 0;
  for (const auto& [time, start, histogram] : queue_) {
    if (count == 0) {
      rows.PutFirst(time, histogram);
    } else if (IsFull(rows.end() - bytes_.data(), count) ||
               (start != kNoStartTime && !with_starts)) {
      break;
    } else {
      rows.PutLater(time, histogram);
    }
    if (with_starts) rows.PutStart(count, time, start);
    ++count;
  }
  const uint8_t flags =
      (std::ranges::find(kChunkHints, queue_[0].histogram.reset_hint) - kChunkHints.begin()) << 6;
  char* at = Store(bytes_.data(), __builtin_bswap16(with_starts ? flags << 8 | count : count));
  Store<uint8_t>(at, with_starts ? rows.start_header() : flags);
  const PromChunkView chunk{
      encoding, {queue_[0].time, queue_[count - 1].time}, {bytes_.data(), rows.end()}};

  queue_.erase(queue_.begin(), queue_.begin() + count);
  live_ = 0;
  positive_.Clear();
  negative_.Clear();
  for (const Queued& queued : queue_) Widen(queued.histogram);
  return chunk;
}

void HistogramChunkEncoder::Widen(const Histogram& histogram) {
  if (histogram.is_stale()) return;
  ++live_;
  positive_.Add(histogram.positive);
  negative_.Add(histogram.negative);
}

// Makes room for the whole chunk, and writes what lies between its header and its samples.
MsbBitWriter HistogramChunkEncoder::StartChunk() {
  const Histogram& first = queue_.front().histogram;
  const size_t layout_fields =
      6 + 2 * (positive_.spans().size() + negative_.spans().size()) + first.custom_bounds.size();
  const size_t row_fields = kScalarsPerHistogram + 1 + positive_.size() + negative_.size();
  const size_t fields = layout_fields + row_fields * std::min(queue_.size(), full_samples_ + 1);
  bytes_.resize(full_bytes_ + fields * kMaxPromFieldBytes + MsbBitWriter::kSlackBytes);

  MsbBitWriter out(bytes_.data() + kHistogramHeaderBytes);
  const int32_t schema = first.is_stale() ? 0 : first.schema;
  PutZeroThreshold(first.is_stale() ? 0 : first.zero_threshold, out);
  PutVarbitSigned(schema, out);
  PutChunkSpans(positive_.spans(), out);
  PutChunkSpans(negative_.spans(), out);
  if (schema == kCustomBucketsSchema) {
    PutVarbitUnsigned(first.custom_bounds.size(), out);
    for (const FloatBits bound : first.custom_bounds) PutCustomBound(bound, out);
  }
  return out;
}

bool HistogramChunkEncoder::IsFull(size_t bytes, size_t samples) const {
  return (bytes > full_bytes_ && samples > full_samples_) ||
         samples >= MaxPromChunkSamples(NextEncoding());
}

PromEncoding HistogramChunkEncoder::NextEncoding() const {
  using enum PromEncoding;
  const Queued& first = queue_.front();
  if (first.start == kNoStartTime) return first.histogram.is_float ? kFloatHistogram : kHistogram;
  return first.histogram.is_float ? kFloatHistogramWithStarts : kHistogramWithStarts;
}

}  // namespace millrace::codec
