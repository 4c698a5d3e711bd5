#pragma once

#include <span>
#include <vector>

#include "base/bytes.h"
#include "block/summary/summary.h"

namespace millrace::block {

// Groups of summaries as they are stored, each a record of its stream.
struct SummaryRecords {
  void Clear() {
    bytes.clear();
    sizes.clear();
  }

  ByteBuffer bytes;
  std::vector<uint32_t> sizes;
};

// One level of a series' summaries while they are made. All but the newest are encoded, so its
// memory is about that of what it will store.
class SummaryRows {
 public:
  void Clear();

  size_t total() const { return total_; }
  // Those that are not encoded yet.
  std::span<Summary> held() { return held_; }
  Histogram& histogram(FloatBits index) { return histograms_[index]; }
  // Whether to call Encode() before the next Append().
  bool is_full() const;

  // A summary of histograms gets three copies of `sample`, for the caller to change.
  Summary& Append(const Summary& summary, const Histogram* sample);
  void Encode();

  const SummaryRecords& records() const { return records_; }
  size_t memory_bytes() const;

 private:
  size_t total_ = 0;
  std::vector<Summary> held_;
  std::vector<Histogram> histograms_;
  size_t histogram_bytes_ = 0;  // As they were appended.
  SummaryRecords records_;
};

}  // namespace millrace::block
