#pragma once

#include <span>

#include "base/buffer.h"
#include "codec/prometheus/chunk.h"

namespace millrace::codec {

// Makes XOR chunks, one after another.
class XorChunkEncoder {
 public:
  // A chunk is full once it is longer than `full_bytes`, or has kMaxPromChunkSamples.
  explicit XorChunkEncoder(size_t full_bytes);

  bool empty() const { return count_ == 0; }

  // Adds samples, at increasing times, until the chunk is full. Returns how many.
  size_t Append(std::span<const Timestamp> times, std::span<const FloatBits> values);

  // Ends the chunk, which must not be empty, and starts the next.
  PromChunkView Take();

 private:
  struct State {
    MsbBitWriter out;
    XorWindow window;
    Timestamp time = 0;
    int64_t interval = 0;
    FloatBits value = 0;
  };

  void AppendFirst(Timestamp time, FloatBits value);
  void AppendSecond(Timestamp time, FloatBits value);
  size_t AppendLater(const Timestamp* times, const FloatBits* values, size_t count);

  ByteBuffer bytes_;
  const char* full_after_;
  size_t count_ = 0;
  Timestamp first_time_ = 0;
  State state_;
};

}  // namespace millrace::codec
