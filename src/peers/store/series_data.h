#pragma once

// Samples as they travel between nodes: as stored, each with the time at which it was written.

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "model/exemplar.h"
#include "model/label_hash.h"
#include "storage/read.h"

namespace millrace::peers {

struct WrittenSample {
  Timestamp time = 0;
  Timestamp written = 0;
  FloatBits value = 0;  // Zero beside a histogram.
  Timestamp start = kNoStartTime;
  std::string histogram;  // Packed; empty for a float.

  // Of two samples that were written at the same time, the greater wins on every node.
  auto content() const { return std::tie(histogram, value, start); }
};

struct WrittenExemplar {
  Exemplar exemplar;
  Timestamp written = 0;
};

struct SeriesData {
  Labels labels;
  std::vector<WrittenSample> samples;      // At rising times.
  std::vector<WrittenExemplar> exemplars;  // Sorted and distinct.
  bool is_recorded = false;                // By a rule of the node that has sent it.

  bool empty() const { return samples.empty() && exemplars.empty(); }
  TimeRange range() const;

  // Keeps what `keep(time, written)` accepts.
  template <typename Keep>
  void Filter(Keep keep) {
    std::erase_if(samples, [&](const WrittenSample& one) { return !keep(one.time, one.written); });
    std::erase_if(exemplars, [&](const WrittenExemplar& one) {
      return !keep(one.exemplar.time, one.written);
    });
  }
};

// In label order, with no series twice.
using Page = std::vector<SeriesData>;

// Memory is counted in floats.
inline size_t WeightOf(const WrittenSample& sample) { return 1 + sample.histogram.size() / 32; }
size_t WeightOf(LabelsView labels);

// The hashes below are part of the protocol: see docs/formats/peers.md.

inline uint64_t MixBits(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}
inline uint64_t HashPoint(uint64_t series, Timestamp time, uint64_t content) {
  return MixBits(MixBits(series + static_cast<uint64_t>(time)) ^ content);
}
uint64_t HashBytes(std::string_view bytes);
uint64_t HashMetadata(const MetricMetadata& metadata);

// A digest is the sum of the hashes of its samples and exemplars, so it depends on no order. That
// of nothing is 0.
using Digest = uint64_t;

// Cuts time into slices. Slice 0 starts at `origin`.
struct TimeSlices {
  Timestamp origin = 0;
  int64_t width_ms = kHourMs;
};

// Calls `add` with parts of the digests of `list`, by series and by slice of time. No time of
// `list` may be over 2^63 from the origin.
absl::Status DigestSeries(
    const storage::SeriesSet& list, TimeSlices slices,
    absl::FunctionRef<void(uint64_t series_hash, int64_t slice, Digest part)> add);

// The first index from `from` on whose series does not sort before `labels`, or `size`. Moves
// `iter`. It takes few steps if that index is near.
absl::StatusOr<size_t> FindSeriesFrom(storage::SeriesIterator& iter, size_t from, size_t size,
                                      LabelsView labels);

}  // namespace millrace::peers
