#include "codec/prometheus/xor.h"

namespace millrace::codec {
namespace {

constexpr size_t kMaxXorSampleBytes = 2 + kMaxVarintBytes + (XorWindow::kMaxBits + 7) / 8;

void PutIntervalChange(int64_t change, MsbBitWriter& out) {
  if (change == 0) {
    out.Put(0, 1);
  } else if (FitsPromField(change, 14)) {
    out.Put(0b10 << 14 | LowBitsOf(change, 14), 16);
  } else if (FitsPromField(change, 17)) {
    out.Put(0b110 << 17 | LowBitsOf(change, 17), 20);
  } else if (FitsPromField(change, 20)) {
    out.Put(0b1110 << 20 | LowBitsOf(change, 20), 24);
  } else {
    out.Put(0b1111, 4);
    out.PutWide(change, 64);
  }
}

}  // namespace

XorChunkEncoder::XorChunkEncoder(size_t full_bytes) {
  bytes_.resize(full_bytes + kMaxXorSampleBytes + MsbBitWriter::kSlackBytes);
  full_after_ = bytes_.data() + full_bytes;
}

size_t XorChunkEncoder::Append(std::span<const Timestamp> times,
                               std::span<const FloatBits> values) {
  const size_t count = std::min(times.size(), kMaxPromChunkSamples - count_);
  size_t taken = 0;
  if (count > 0 && count_ == 0) {
    AppendFirst(times[0], values[0]);
    ++taken;
  }
  if (taken < count && count_ + taken == 1 && state_.out.end() <= full_after_) {
    AppendSecond(times[taken], values[taken]);
    ++taken;
  }
  taken += AppendLater(times.data() + taken, values.data() + taken, count - taken);
  count_ += taken;
  return taken;
}

PromChunkView XorChunkEncoder::Take() {
  Store(bytes_.data(), __builtin_bswap16(std::exchange(count_, 0)));
  return {PromEncoding::kXor, {first_time_, state_.time}, {bytes_.data(), state_.out.end()}};
}

void XorChunkEncoder::AppendFirst(Timestamp time, FloatBits value) {
  char* at = StoreVarint(bytes_.data() + sizeof(uint16_t), ZigZag(time));
  state_ = {.out = MsbBitWriter(Store(at, __builtin_bswap64(value))), .time = time, .value = value};
  first_time_ = time;
}

void XorChunkEncoder::AppendSecond(Timestamp time, FloatBits value) {
  state_.interval = WrappingSub(time, std::exchange(state_.time, time));
  state_.out = MsbBitWriter(StoreVarint(state_.out.end(), state_.interval));
  state_.window.Put(value ^ std::exchange(state_.value, value), state_.out);
}

size_t XorChunkEncoder::AppendLater(const Timestamp* times, const FloatBits* values, size_t count) {
  // A sample that repeats the interval and the value is two zero bits, and many go in one write.
  constexpr size_t kMaxRepeats = MsbBitWriter::kMaxPutBits / 2;
  State state = state_;
  const char* const full_after = full_after_;
  const auto repeats = [&](size_t i) {
    return values[i] == state.value && times[i] == WrappingAdd(state.time, state.interval);
  };
  size_t i = 0;
  while (i < count && state.out.end() <= full_after) {
    if (repeats(i)) {
      const size_t surely_fit = 4 * (full_after - state.out.end()) + 1;
      const size_t first = i;
      const size_t stop = std::min(count, i + std::min(kMaxRepeats, surely_fit));
      do {
        state.time = times[i++];
      } while (i < stop && repeats(i));
      state.out.Put(0, 2 * (i - first));
      continue;
    }
    const Timestamp time = times[i];
    const FloatBits value = values[i++];
    const int64_t interval = WrappingSub(time, std::exchange(state.time, time));
    PutIntervalChange(WrappingSub(interval, std::exchange(state.interval, interval)), state.out);
    state.window.Put(value ^ std::exchange(state.value, value), state.out);
  }
  state_ = state;
  return i;
}

}  // namespace millrace::codec
