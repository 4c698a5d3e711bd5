#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "block/block_reader.h"
#include "block/chunk_format.h"
#include "codec/column/related_column.h"
#include "storage/stored_floats.h"

namespace millrace::block {

// The body of a chunk, borrowed from its page.
struct ChunkView {
  std::string_view body;
  uint64_t page_offset = 0;  // For messages.
  Timestamp last_time = 0;   // No sample is later.
  std::string_view page;
};

struct SharedTimes {
  // The bytes by which a chunk names a timeline or a slice of one, or else none. Chunks of one
  // block with the same bytes have the same times.
  std::string_view name;
  std::string_view rest;  // Of the chunk, if there is a name.
};
SharedTimes SharedTimesOf(ChunkView chunk);

struct DecodedTimes {
  std::span<const Timestamp> times;
  std::string_view rest;  // Of the chunk.
};

// Decodes chunks into memory that it reuses.
class ChunkDecoder {
 public:
  // `block` must outlive the decoder. Without `keep_timelines` it holds only the last timeline, and
  // decodes others again. That saves memory in a full scan, which has a decoder for every block.
  explicit ChunkDecoder(const BlockReader& block, bool keep_timelines = true)
      : block_(block), keep_timelines_(keep_timelines) {}

  // The samples inside `range`, if any. Valid until the next call.
  absl::StatusOr<storage::SampleBatchView> DecodeSamples(ChunkView chunk, TimeRange range);
  // The chunk of the last call, if that has floats.
  storage::StoredFloats last_floats() const { return last_floats_; }
  // Valid until the next call of this or of DecodeSamples().
  absl::StatusOr<DecodedTimes> DecodeTimes(ChunkView chunk);
  // The first `wanted` values of a chunk of `size` floats. `rest` is what follows its times.
  // Valid likewise.
  absl::StatusOr<std::span<const FloatBits>> DecodeFirstFloats(ChunkView chunk,
                                                               std::string_view rest, size_t size,
                                                               size_t wanted);
  // Appends those inside `range`. Leaves the last batch of samples valid.
  absl::Status DecodeExemplars(ChunkView chunk, TimeRange range, std::vector<Exemplar>& out) const;

  void set_keep_timelines(bool keep) { keep_timelines_ = keep; }
  // Frees its memory. The last batch becomes invalid.
  void Release();
  // The memory of the timestamps and values that it holds.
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
  bool keep_timelines_;
  // A small local cache that saves most lookups in the shared one. Allocated on first use.
  std::vector<HeldTimeline> timelines_;
  // Used instead of `timelines_` without `keep_timelines_`.
  HeldPage<ByteBuffer> timeline_page_;
  std::optional<uint64_t> last_address_;
  Buffer<Timestamp> last_timeline_;

  storage::StoredFloats last_floats_;
  codec::RelatedDecoder floats_;
  Buffer<Timestamp> times_;
  Buffer<Timestamp> start_times_;
  Buffer<FloatBits> values_;
  std::vector<Histogram> histograms_;
};

}  // namespace millrace::block
