#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "block/block_reader.h"
#include "block/chunk_format.h"
#include "storage/read.h"

namespace millrace::block {

// The body of a chunk, borrowed from its page.
struct ChunkView {
  std::string_view body;
  uint64_t page_offset = 0;  // For messages.
  Timestamp last_time = 0;   // No sample is later.
};

// Decodes chunks into memory that it reuses.
class ChunkDecoder {
 public:
  // `block` must outlive the decoder. A pass over everything has a decoder for each block at once,
  // so without `keep_timelines` one holds a single timeline, and decodes the others again.
  explicit ChunkDecoder(const BlockReader& block, bool keep_timelines = true)
      : block_(block), keep_timelines_(keep_timelines) {}

  // The samples inside `range`, if any. Valid until the next call.
  absl::StatusOr<storage::SampleBatchView> DecodeSamples(ChunkView chunk, TimeRange range);
  // Appends those inside `range`. Leaves the last batch of samples valid.
  absl::Status DecodeExemplars(ChunkView chunk, TimeRange range, std::vector<Exemplar>& out) const;

  // Of the times and values that it holds.
  size_t memory_bytes() const;

 private:
  struct HeldTimeline {
    uint64_t address = 0;
    std::shared_ptr<const Buffer<Timestamp>> times;
  };

  absl::Status FindTimeline(uint64_t address, std::span<const Timestamp>& times);
  // Bad bytes fail `in`. The status is that of loading a timeline.
  absl::Status ReadChunkTimes(ByteReader& in, TimesForm form, std::span<const Timestamp>& times);
  std::span<const Timestamp> ReadStartTimes(ByteReader& in, StartTimesForm form,
                                            std::span<const Timestamp> times);
  absl::Status Malformed(ChunkView chunk) const;

  const BlockReader& block_;
  const bool keep_timelines_;
  // Spares most chunks a visit to the shared cache. Allocated on first use.
  std::vector<HeldTimeline> timelines_;
  // In their place.
  HeldPage<ByteBuffer> timeline_page_;
  std::optional<uint64_t> last_address_;
  Buffer<Timestamp> last_timeline_;

  Buffer<Timestamp> times_;
  Buffer<Timestamp> start_times_;
  Buffer<FloatBits> values_;
  std::vector<Histogram> histograms_;
};

}  // namespace millrace::block
