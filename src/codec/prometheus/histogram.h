#pragma once

#include <deque>

#include "base/buffer.h"
#include "codec/prometheus/bucket_layout.h"
#include "codec/prometheus/chunk.h"
#include "model/histogram.h"

namespace millrace::codec {

// Makes histogram and float histogram chunks. It queues a run of histograms until they are sure to
// fill a chunk, so it knows the chunk's buckets before it writes a bit and never recodes. A chunk
// may therefore list empty buckets that its samples were not given.
class HistogramChunkEncoder {
 public:
  // A chunk is full once it has more than `full_bytes` and more than `full_samples`, or has
  // the most that its encoding holds.
  HistogramChunkEncoder(size_t full_bytes, size_t full_samples)
      : full_bytes_(full_bytes), full_samples_(full_samples) {}

  bool empty() const { return queue_.empty(); }

  // Whether `next` may share a chunk with the queued histograms. Readers take every counter sample
  // but a chunk's first as "no reset", so only one with that hint may.
  bool Accepts(const Histogram& next) const;

  // `histogram` must be valid and accepted, and later than the one before.
  void Add(Timestamp time, const Histogram& histogram, Timestamp start = kNoStartTime);

  bool HasFullChunk() const;

  // Encodes the oldest queued histograms, until the chunk is full or the queue is empty. The
  // chunk holds start timestamps if its first sample has one, and else ends before one that has.
  PromChunkView Take();

 private:
  struct Queued {
    Timestamp time;
    Timestamp start;
    Histogram histogram;
  };

  void Widen(const Histogram& histogram);
  MsbBitWriter StartChunk();
  bool IsFull(size_t bytes, size_t samples) const;
  PromEncoding NextEncoding() const;

  const size_t full_bytes_;
  const size_t full_samples_;
  std::deque<Queued> queue_;
  size_t live_ = 0;  // The queued histograms that are not stale markers.
  BucketLayout positive_;
  BucketLayout negative_;
  ByteBuffer bytes_;
};

}  // namespace millrace::codec
