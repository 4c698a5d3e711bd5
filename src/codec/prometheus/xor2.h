#pragma once

#include <span>

#include "base/buffer.h"
#include "codec/prometheus/fields.h"

namespace millrace::codec {

// Makes XOR2 chunks, which hold floats with start timestamps, one after another.
class Xor2ChunkEncoder {
 public:
  // A chunk is full once it is longer than `full_bytes`, or has kMaxPromChunkSamples.
  explicit Xor2ChunkEncoder(size_t full_bytes) : full_bytes_(full_bytes) {}

  bool empty() const { return count_ == 0; }

  // Adds samples, at increasing times, until the chunk is full. Returns how many. `start_times` is
  // empty if no sample has one.
  size_t Append(std::span<const Timestamp> times, std::span<const FloatBits> values,
                std::span<const Timestamp> start_times);

  // Ends the chunk, which must not be empty, and starts the next.
  PromChunkView Take();

 private:
  struct State {
    void PutSecond(Timestamp next_time, FloatBits value);
    void PutLater(Timestamp next_time, FloatBits value);
    void PutValue(FloatBits value);

    MsbBitWriter out;
    XorWindow window;
    ChunkStartTimes starts;
    Timestamp time = 0;
    int64_t interval = 0;
    FloatBits live_value = 0;  // The last value that was not a stale marker.
  };

  State StartChunk(Timestamp time, FloatBits value);

  const size_t full_bytes_;
  ByteBuffer bytes_;
  size_t count_ = 0;
  Timestamp first_time_ = 0;
  State state_;
};

}  // namespace millrace::codec
