#include "head/token_reader.h"

#include "base/word_varint.h"

namespace millrace::head {
namespace {

// What the first byte of a token says.
struct alignas(16) TokenShape {
  uint64_t mask;  // Of the operand of an addition.
  uint8_t op;
  uint8_t count;
  int8_t change;  // For kOpAddOne.
  // The size of an addition with a short count, which most tokens are. Zero for any other token.
  uint8_t short_add_bytes;
};

constexpr std::array<TokenShape, 256> kTokenShapes = [] {
  std::array<TokenShape, 256> shapes = {};
  for (uint32_t lead = 0; lead < shapes.size(); ++lead) {
    TokenShape& shape = shapes[lead];
    const auto op = static_cast<uint8_t>(lead & 0xf);
    shape = {0, op, static_cast<uint8_t>(lead >> 4), op == kOpAddOne};
    if (const uint32_t small = lead - kFirstSmallLead; small < kSmallChanges)
      shape = {0, kOpAddOne, 1, static_cast<int8_t>(small + kLeastSmallChange)};
    if (shape.op < kOpAddOne || shape.op >= kOpXor) continue;
    const int operand_bytes = shape.op - kOpAddOne;
    shape.mask = (uint64_t{1} << 8 * operand_bytes) - 1;
    if (shape.count < kShortCounts) shape.short_add_bytes = 1 + operand_bytes;
  }
  return shapes;
}();

// Each token waits for the size of the one before, and a table of bytes gives that soonest.
constexpr std::array<uint8_t, 256> kShortAddBits = [] {
  std::array<uint8_t, 256> bits = {};
  for (size_t lead = 0; lead < bits.size(); ++lead)
    bits[lead] = 8 * kTokenShapes[lead].short_add_bytes;
  return bits;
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

// Writes as many as any short count, since a loop of exact length mispredicts.
inline void FillShort(FloatBits* at, FloatBits value) {
#pragma GCC unroll 16
  for (size_t i = 0; i < kShortCounts; ++i) at[i] = value;
}

inline void FillPast(FloatBits* at, size_t count, FloatBits value) {
  const FloatBits* const end = at + count;
  do {
    FillShort(at, value);
    at += kShortCounts;
  } while (at < end);
}

// Decodes additions with short counts, up to `end`, any other token, or `out_end`, past which it
// may write kShortCounts values. No branch depends on the data. The next token's first byte comes
// from the word that holds this token, which shortens the chain of loads from token to token.
inline void ReadShortAdds(const char*& at, const char* end, FloatBits*& out,
                          const FloatBits* out_end, FloatBits& value, int64_t& scaled,
                          uint8_t scale) {
  static_assert(1 + kMaxAddBytes < sizeof(uint64_t));
  const double factor = kScaleFactors[scale];
  double current = FromBits(value);
  for (size_t lead = static_cast<uint8_t>(*at); kShortAddBits[lead] != 0 && out < out_end;) {
    const TokenShape& shape = kTokenShapes[lead];
    const uint64_t word = LoadLowBytes(at, sizeof(word));
    lead = static_cast<uint8_t>(word >> kShortAddBits[lead]);
    FloatBits* const first = out;
    out += shape.count;
    at += shape.short_add_bytes;
    scaled += UnZigZag(word >> 8 & shape.mask) + shape.change;
    FillShort(first, ToBits(current));
    current = static_cast<double>(scaled) / factor;  // As FromScaled().
    if (at == end) break;
  }
  value = ToBits(current);
}

}  // namespace

inline void TokenReader::FetchSliceAfter(SliceId end) {
  slice_end_ = end;
  if (end == last_slice_end_) return;
  next_slice_ = Load<SliceId>(arena_ + OffsetOf(end) - sizeof(SliceId));
  const char* const next = arena_ + OffsetOf(next_slice_);
  __builtin_prefetch(next + kSliceBytes[slices_] - 1);
  __builtin_prefetch(next + kSliceBytes[slices_] / 2);
  __builtin_prefetch(next);
}

// Returns the slice's first token.
inline const char* TokenReader::EnterSlice(SliceId slice) {
  const SliceId end = slice + kSliceBytes[slices_] / kSliceUnit;
  slices_ = std::min<uint32_t>(slices_ + 1, kSliceBytes.size() - 1);
  FetchSliceAfter(end);
  return arena_ + OffsetOf(slice);
}

// The later slices are long enough to hide the miss of the next.
void TokenReader::Prefetch(std::span<const SeriesState> series) const {
  constexpr size_t kSlices = 4;
  std::array<SliceId, 64> slices;
  std::array<SliceId, slices.size()> last_ends;
  size_t count = 0;
  for (const SeriesState& one : series.first(std::min(series.size(), slices.size()))) {
    slices[count] = one.start;
    last_ends[count] = one.end;
    count += one.has_stream() ? 1 : 0;
  }
  for (size_t depth = 0; depth < kSlices; ++depth) {
    size_t going_on = 0;
    for (size_t i = 0; i < count; ++i) {
      if (depth > 0) slices[i] = Load<SliceId>(arena_ + OffsetOf(slices[i]) - sizeof(SliceId));
      const SliceId end = slices[i] + kSliceBytes[depth] / kSliceUnit;
      __builtin_prefetch(arena_ + OffsetOf(slices[i]));
      __builtin_prefetch(arena_ + OffsetOf(end) - 1);
      const SliceId last_end = last_ends[i];
      slices[going_on] = end;
      last_ends[going_on] = last_end;
      going_on += end != last_end ? 1 : 0;
    }
    count = going_on;
  }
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
  timeline_ = {};
  time_ = interval_ = 0;
}

// A series' slices lie in the arena in their order.
bool TokenReader::Resume(const ResumePoint& point) {
  const char* const at = arena_ + OffsetOf(point.slice_end) - point.bytes_left;
  if (at >= end_) return false;
  at_ = at;
  slices_ = point.slices;
  FetchSliceAfter(point.slice_end);
  repeats_ = point.repeats;
  counted_ = true;
  value_ = point.value;
  scale_ = point.scale;
  scaled_ = ToScaled(value_, scale_);  // As the writer has it.
  start_time_ = point.start_time;
  tick_ = point.tick;
  timeline_ = point.timeline;
  time_ = point.time;
  interval_ = point.interval;
  return true;
}

ResumePoint TokenReader::Here() const {
  MR_CHECK(counted_ && !in_run_);
  return {.time = time_,
          .value = value_,
          .start_time = start_time_,
          .interval = interval_,
          .tick = tick_,
          .timeline = timeline_,
          .slice_end = slice_end_,
          .repeats = static_cast<uint16_t>(repeats_),
          .bytes_left = static_cast<uint8_t>(arena_ + OffsetOf(slice_end_) - at_),
          .slices = static_cast<uint8_t>(slices_),
          .scale = scale_};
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
  constexpr size_t kFillSlack = kShortCounts;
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
    if (!counted_ && row + kShortCounts < safe_rows) {
      FloatBits* out = values + row;
      ReadShortAdds(at, end_, out, values + safe_rows - kShortCounts, value, scaled, scale_);
      row = out - values;
      if (at == end_) break;
    }
    const TokenShape& shape = kTokenShapes[static_cast<uint8_t>(*at)];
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
      scaled += UnZigZag(LoadLowBytes(at, sizeof(uint64_t)) & shape.mask) + shape.change;
      value = FromScaled(scaled, scale_);
      at += op - kOpAddOne;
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
  if (timeline_.skipped > 0) tick_ = timelines_.next(tick_);
  timeline_.skipped += to - from;
  tick_ = timelines_.CopyTimes(tick_, {from, to});
  time_ = to[-1];
}

void TokenReader::ExpandTimes(const StreamPiece& piece, Buffer<Timestamp>& times) {
  times.resize(piece.size());
  size_t row = 0;
  for (const StreamPiece::TimeChange& change : piece.time_changes) {
    FillTimes(times.data() + std::exchange(row, change.row), times.data() + change.row);
    tick_ = change.tick;
    timeline_ = {change.tick};
    interval_ = change.tick == kNoTime ? WrappingAdd(interval_, change.interval_change) : 0;
  }
  FillTimes(times.data() + row, times.end());
}

TimelinePart TokenReader::TimelineOf(const StreamPiece& piece) const {
  if (piece.time_changes.empty()) return timeline_;
  const StreamPiece::TimeChange& last = piece.time_changes.back();
  return {last.row == 0 ? last.tick : kNoTime};
}

}  // namespace millrace::head
