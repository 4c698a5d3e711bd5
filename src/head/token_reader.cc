#include "head/token_reader.h"

#include "base/word_varint.h"

namespace millrace::head {
namespace {

// What the first byte of a token says.
struct alignas(4) TokenShape {
  uint8_t op;
  uint8_t count;
  int8_t change;  // For kOpAddOne.
};

constexpr std::array<TokenShape, 256> kTokenShapes = [] {
  std::array<TokenShape, 256> shapes = {};
  for (uint32_t lead = 0; lead < shapes.size(); ++lead) {
    const auto op = static_cast<uint8_t>(lead & 0xf);
    shapes[lead] = {op, static_cast<uint8_t>(lead >> 4), op == kOpAddOne};
    if (const uint32_t small = lead - kFirstSmallLead; small < kSmallChanges)
      shapes[lead] = {kOpAddOne, 1, static_cast<int8_t>(small + kLeastSmallChange)};
  }
  return shapes;
}();

// Loads a whole word and masks it. The bytes past `size` may be changing, but are not used.
__attribute__((no_sanitize("thread"))) inline uint64_t LoadLowBytes(const char* at, size_t size) {
  uint64_t word = 0;
  __builtin_memcpy(&word, at, sizeof(word));
  return word & ((uint64_t{1} << (4 * size) << (4 * size)) - 1);
}

// As LoadLowBytes(), for a signed varint, whose length cannot be predicted. Advances `at`.
inline int64_t LoadSigned(const char*& at) {
  uint64_t number = 0;
  if (const size_t size = DecodeLowVarint(LoadLowBytes(at, sizeof(number)), number); size > 0) {
    at += size;
    return UnZigZag(number);
  }
  return UnZigZag(LoadTrustedVarint(at));
}

// Writes in steps of four, since most runs are short and a loop of exact length mispredicts.
inline void FillPast(FloatBits* at, size_t count, FloatBits value) {
  const FloatBits* const end = at + count;
  do {
    at[0] = at[1] = at[2] = at[3] = value;
    at += 4;
  } while (at < end);
}

}  // namespace

// Returns the slice's first token.
inline const char* TokenReader::EnterSlice(SliceId slice) {
  const SliceId end = slice + kSliceBytes[slices_] / kSliceUnit;
  slices_ = std::min<uint32_t>(slices_ + 1, kSliceBytes.size() - 1);
  if (end != last_slice_end_) {
    next_slice_ = Load<SliceId>(arena_ + OffsetOf(end) - sizeof(SliceId));
    const char* const next = arena_ + OffsetOf(next_slice_);
    __builtin_prefetch(next + kSliceBytes[slices_] - 1);
    __builtin_prefetch(next + kSliceBytes[slices_] / 2);
    __builtin_prefetch(next);
  }
  return arena_ + OffsetOf(slice);
}

void TokenReader::Start(const SeriesState& series) {
  const bool has_stream = series.has_stream();
  slices_ = 0;
  last_slice_end_ = series.end;
  at_ = has_stream ? EnterSlice(series.start) : arena_;
  end_ = arena_ + series.tail_offset();
  repeats_ = 0;
  counted_ = false;
  last_repeats_ = series.pending;
  first_tick_ = has_stream ? kNoTime : series.start;
  in_run_ = !has_stream && series.has_run();
  new_run_ = in_run_ ? series.run() : kNoSlice;
  value_ = has_stream || in_run_ ? 0 : series.value;
  scaled_ = scale_ = 0;
  start_time_ = kNoStartTime;
  tick_ = kNoTime;
  time_ = interval_ = 0;
}

void TokenReader::ListHistograms(size_t end_row, StreamPiece& piece) {
  for (; run_row_ < end_row; ++run_row_)
    piece.histograms.push_back({run_row_, std::exchange(new_run_, kNoSlice)});
}

// Returns the next token.
const char* TokenReader::ApplyRareOp(uint8_t op, const char* operand, uint32_t row,
                                     StreamPiece& piece) {
  if (op == kOpJump) {
    piece.time_changes.push_back({row, Load<TickId>(operand), 0});
    return operand + sizeof(TickId);
  }
  const auto rare_op = static_cast<uint8_t>(*operand++);
  if (rare_op == kOpRescale) {
    scale_ = static_cast<uint8_t>(*operand++);
    scaled_ = UnZigZag(LoadTrustedVarint(operand));
    value_ = FromScaled(scaled_, scale_);
  } else if (rare_op == kOpStartTime) {
    piece.start_times.resize(row, start_time_);
    start_time_ = WrappingAdd(start_time_, UnZigZag(LoadTrustedVarint(operand)));
  } else if (rare_op == kOpRun) {
    in_run_ = true;
    run_row_ = row;
    new_run_ = Load<SliceId>(operand);
    operand += sizeof(SliceId);
  } else if (rare_op == kOpFloats) {
    ListHistograms(row, piece);
    in_run_ = false;
    value_ = scaled_ = scale_ = 0;
  }
  return operand;
}

void TokenReader::Read(size_t max_samples, size_t max_histograms, StreamPiece& piece) {
  constexpr size_t kFillSlack = 4;
  piece.Clear();
  if (first_tick_ != kNoTime)
    piece.time_changes.push_back({0, std::exchange(first_tick_, kNoTime), 0});

  run_row_ = 0;
  const size_t most_samples = max_samples;
  if (in_run_) max_samples = std::min(max_samples, max_histograms);

  // Copies of members, which would be loaded again after each store to the values.
  const char* at = at_;
  FloatBits value = value_;
  int64_t scaled = scaled_;
  FloatBits* values = nullptr;
  size_t row = 0;
  size_t safe_rows = 0;  // Neither the buffer nor the piece is full before this.
  // Returns false if the piece is full, and leaves the rest of the count for the next.
  const auto repeat = [&](size_t count) __attribute__((always_inline)) {
    if (row + count >= safe_rows) [[unlikely]] {
      const size_t taken = std::min(count, max_samples - row);
      repeats_ = std::exchange(count, taken) - taken;
      piece.values.reserve(row + count + kFillSlack);
      values = piece.values.data();
      safe_rows = std::min(max_samples, piece.values.capacity() - kFillSlack);
    }
    FillPast(values + row, count, value);
    row += count;
    return row < max_samples;
  };
  bool has_room = repeat(repeats_);
  while (has_room && at != end_) {
    const TokenShape shape = kTokenShapes[static_cast<uint8_t>(*at)];
    const uint8_t op = shape.op;
    const bool is_long = shape.count == kLongCount;
    if (!counted_ && !repeat(is_long ? Load<uint16_t>(at + 1) : shape.count)) {
      counted_ = true;
      has_room = false;
      break;
    }
    counted_ = false;
    at += is_long ? 3 : 1;
    if (op >= kOpXor) {
      const size_t size = kXorBytes[op - kOpXor];
      value ^= LoadLowBytes(at, size);
      scaled = ToScaled(value, scale_);
      at += size;
    } else if (op >= kOpAddOne) {
      const size_t size = op - kOpAddOne;
      scaled += UnZigZag(LoadLowBytes(at, size)) + shape.change;
      value = FromScaled(scaled, scale_);
      at += size;
    } else if (op == kOpLink) {
      at = EnterSlice(next_slice_);
    } else if (op == kOpInterval) {
      piece.time_changes.push_back({static_cast<uint32_t>(row), kNoTime, LoadSigned(at)});
    } else {
      value_ = value;
      scaled_ = scaled;
      at = ApplyRareOp(op, at, row, piece);
      value = value_;
      scaled = scaled_;
      // A run that ends here has left room in the piece, so the limit stays above `row`.
      const size_t histograms_left = max_histograms - piece.histograms.size();
      if (const size_t limit = in_run_
                                   ? run_row_ + std::min(histograms_left, most_samples - run_row_)
                                   : most_samples;
          limit != max_samples) {
        max_samples = limit;
        safe_rows = 0;
      }
    }
  }
  at_ = at;
  value_ = value;
  scaled_ = scaled;
  if (has_room) repeat(std::exchange(last_repeats_, 0));
  piece.values.resize(row);
  if (in_run_) ListHistograms(row, piece);
  if (start_time_ != kNoStartTime || !piece.start_times.empty())
    piece.start_times.resize(row, start_time_);
}

void TokenReader::FillTimes(Timestamp* from, const Timestamp* to) {
  if (tick_ == kNoTime) {
    for (; from != to; ++from) *from = time_ = WrappingAdd(time_, interval_);
    return;
  }
  if (from == to) return;
  // The link of a series' last tick may be changing, so it is read only for a further sample.
  if (std::exchange(tick_is_used_, true)) tick_ = timelines_.next(tick_);
  tick_ = timelines_.CopyTimes(tick_, {from, to});
  time_ = to[-1];
}

void TokenReader::ExpandTimes(const StreamPiece& piece, Buffer<Timestamp>& times) {
  times.resize(piece.size());
  size_t row = 0;
  for (const StreamPiece::TimeChange& change : piece.time_changes) {
    FillTimes(times.data() + std::exchange(row, change.row), times.data() + change.row);
    tick_ = change.tick;
    tick_is_used_ = false;
    interval_ = change.tick == kNoTime ? WrappingAdd(interval_, change.interval_change) : 0;
  }
  FillTimes(times.data() + row, times.end());
}

}  // namespace millrace::head
