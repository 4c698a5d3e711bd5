#include "codec/prometheus/xor2.h"

namespace millrace::codec {
namespace {

constexpr size_t kXor2HeaderBytes = 3;

// Unlike those of the other encodings, these fields are plain two's complement.
constexpr bool FitsXor2Field(int64_t value, unsigned bits) {
  return (static_cast<uint64_t>(value) + (uint64_t{1} << (bits - 1))) >> bits == 0;
}

}  // namespace

size_t Xor2ChunkEncoder::Append(std::span<const Timestamp> times, std::span<const FloatBits> values,
                                std::span<const Timestamp> start_times) {
  const size_t most = std::min(times.size(), kMaxPromChunkSamples - count_);
  State state = state_;
  size_t i = 0;
  for (; i < most; ++i) {
    const size_t index = count_ + i;
    if (index == 0) {
      state = StartChunk(times[i], values[i]);
    } else if (state.out.end() > bytes_.data() + full_bytes_) {
      break;
    } else if (index == 1) {
      state.PutSecond(times[i], values[i]);
    } else {
      state.PutLater(times[i], values[i]);
    }
    if (values[i] != kStaleMarker) state.live_value = values[i];
    state.starts.Put(index, times[i], start_times.empty() ? kNoStartTime : start_times[i],
                     state.out);
  }
  state_ = state;
  count_ += i;
  return i;
}

PromChunkView Xor2ChunkEncoder::Take() {
  Store(Store(bytes_.data(), __builtin_bswap16(std::exchange(count_, 0))), state_.starts.header());
  return {PromEncoding::kXor2, {first_time_, state_.time}, {bytes_.data(), state_.out.end()}};
}

Xor2ChunkEncoder::State Xor2ChunkEncoder::StartChunk(Timestamp time, FloatBits value) {
  bytes_.resize(kXor2HeaderBytes + full_bytes_ + 3 * kMaxPromFieldBytes +
                MsbBitWriter::kSlackBytes);
  first_time_ = time;
  char* at = StoreVarint(bytes_.data() + kXor2HeaderBytes, ZigZag(time));
  State state;
  state.out = MsbBitWriter(Store(at, __builtin_bswap64(value)));
  state.time = time;
  return state;
}

void Xor2ChunkEncoder::State::PutSecond(Timestamp next_time, FloatBits value) {
  interval = WrappingSub(next_time, std::exchange(time, next_time));
  PutBitVarint(interval, out);
  PutValue(value);
}

void Xor2ChunkEncoder::State::PutLater(Timestamp next_time, FloatBits value) {
  const int64_t next_interval = WrappingSub(next_time, std::exchange(time, next_time));
  const int64_t change = WrappingSub(next_interval, std::exchange(interval, next_interval));
  if (change == 0) {
    if (value == live_value) {
      out.Put(0, 1);
    } else if (value == kStaleMarker) {
      out.Put(0b11111, 5);
    } else {
      window.PutChange(value ^ live_value, {0b100, 3}, {0b101, 3}, out);
    }
    return;
  }
  if (FitsXor2Field(change, 13)) {
    out.Put(0b110 << 13 | LowBitsOf(change, 13), 16);
  } else if (FitsXor2Field(change, 20)) {
    out.Put(0b1110 << 20 | LowBitsOf(change, 20), 24);
  } else {
    out.Put(0b11110, 5);
    out.PutWide(change, 64);
  }
  PutValue(value);
}

void Xor2ChunkEncoder::State::PutValue(FloatBits value) {
  if (value == live_value) {
    out.Put(0, 1);
  } else if (value == kStaleMarker) {
    out.Put(0b111, 3);
  } else {
    window.PutChange(value ^ live_value, {0b10, 2}, {0b110, 3}, out);
  }
}

}  // namespace millrace::codec
