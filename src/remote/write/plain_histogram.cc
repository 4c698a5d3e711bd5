#include "remote/write/plain_histogram.h"

#include <array>
#include <limits>
#include <utility>

#include "base/word_varint.h"
#include "model/histogram.h"
#include "remote/proto/plain_fields.h"

// The wire's bucket deltas are the very bytes of the packed form, so they are checked and copied.

namespace millrace::remote {
namespace {

// With these, no index or total can overflow.
constexpr size_t kMaxPlainHistogramBytes = 2048;
constexpr uint64_t kMaxPlainSpanNumber = 1 << 16;
constexpr int kPlainCountBits = 50;

// Reads optional fields in a fixed order. It may read kPlainLookAhead bytes past the message, and
// stays at its end after a failure.
class OrderedFields {
 public:
  OrderedFields(const char* at, const char* end) : at_(at), end_(end) {}

  bool is_whole() const { return ok_ && at_ == end_; }
  void Fail() {
    ok_ = false;
    at_ = end_;
  }

  [[gnu::always_inline]] bool Take(uint32_t tag) {
    if (at_ >= end_) return false;
    const bool is_next = tag < 0x80 ? ByteAt(at_) == tag
                                    : Load<uint16_t>(at_) == ((tag & 0x7f) | 0x80 | tag >> 7 << 8);
    if (is_next) at_ += VarintSize(tag);
    return is_next;
  }
  [[gnu::always_inline]] uint64_t Varint(uint32_t number) {
    if (!Take(FieldTag(number, kWireVarint))) return 0;
    if (ByteAt(at_) < 0x80) return ByteAt(at_++);
    uint64_t value = 0;
    if (!LoadWordVarint(at_, value)) Fail();
    return value;
  }
  [[gnu::always_inline]] uint64_t Fixed(uint32_t number) {
    return Take(FieldTag(number, kWireFixed64)) ? Load<uint64_t>(std::exchange(at_, at_ + 8)) : 0;
  }
  // After Take().
  [[gnu::always_inline]] std::string_view Bytes() {
    const size_t size = ReadShortVarint(at_);
    if (static_cast<ptrdiff_t>(size) > end_ - at_) {
      Fail();
      return {end_, end_};
    }
    return {std::exchange(at_, at_ + size), size};
  }

 private:
  const char* at_;
  const char* end_;
  bool ok_ = true;
};

struct PlainSide {
  size_t spans = 0;
  char* spans_end = nullptr;
  std::string_view deltas;
  uint64_t total = 0;
  int64_t first_index = 0;
  int64_t end_index = 0;
};

// Packs the spans at `packed_spans`. Fails `fields` unless the side is valid.
[[gnu::always_inline]] inline PlainSide ReadPlainSide(OrderedFields& fields, uint32_t first_number,
                                                      char* packed_spans) {
  PlainSide side = {.spans_end = packed_spans};
  size_t buckets = 0;
  while (fields.Take(FieldTag(first_number, kWireBytes))) {
    const std::string_view message = fields.Bytes();
    OrderedFields span(message.begin(), message.end());
    const uint64_t offset = span.Varint(1);
    const uint64_t length = span.Varint(2);
    const bool is_first = side.spans++ == 0;
    if (!span.is_whole() || (offset | length) >= kMaxPlainSpanNumber ||
        (!is_first && UnZigZag(offset) < 0)) {
      fields.Fail();
      return side;
    }
    if (is_first) side.first_index = UnZigZag(offset);
    side.end_index += UnZigZag(offset) + static_cast<int64_t>(length);
    buckets += length;
    side.spans_end = StoreVarint(StoreVarint(side.spans_end, offset), length);
  }
  if (fields.Take(FieldTag(first_number + 1, kWireBytes))) side.deltas = fields.Bytes();
  uint64_t count = 0;
  uint64_t count_bits = 0;
  const char* at = side.deltas.begin();
  for (uint64_t delta = 0; at < side.deltas.end(); --buckets) {
    if (!LoadShortestVarint(at, delta)) break;
    count += UnZigZag(delta);
    count_bits |= count;
    side.total += count;
  }
  if (at != side.deltas.end() || buckets != 0 || count_bits >> kPlainCountBits != 0) fields.Fail();
  return side;
}

// Copies in steps of 16 bytes, so both sides need that many to spare.
char* CopyPast(std::string_view bytes, char* to) {
  constexpr size_t kStep = 16;
  for (size_t i = 0; i < bytes.size(); i += kStep) std::memcpy(to + i, bytes.data() + i, kStep);
  return to + bytes.size();
}

inline char* PackPlainSide(const PlainSide& side, const char* packed_spans, char* at) {
  at = CopyPast({packed_spans, side.spans_end}, StoreVarint(at, side.spans));
  return CopyPast(side.deltas, at);
}

bool BoundsRise(std::string_view bounds) {
  double last = 0;
  for (size_t i = 0; i < bounds.size(); i += sizeof(double)) {
    const auto bound = Load<double>(bounds.data() + i);
    if (!(bound < std::numeric_limits<double>::infinity()) || (i > 0 && bound <= last))
      return false;
    last = bound;
  }
  return true;
}

}  // namespace

bool PackPlainHistogram(std::string_view message, PlainHistogramTimes& times, ByteBuffer& out) {
  if (message.empty() || message.size() > kMaxPlainHistogramBytes) return false;
  // Packed spans are no longer than their fields. The copy can be read past its end.
  std::array<char, kMaxPlainHistogramBytes + kPlainLookAhead> copy;
  std::array<char, kMaxPlainHistogramBytes + kPlainLookAhead> spans;
  std::memset(copy.data() + message.size(), 0, kPlainLookAhead);
  message.copy(copy.data(), message.size());
  OrderedFields fields(copy.data(), copy.data() + message.size());

  const uint64_t count = fields.Varint(1);
  const FloatBits sum = fields.Fixed(3);
  const uint64_t packed_schema = fields.Varint(4);
  const FloatBits zero_threshold = fields.Fixed(5);
  const uint64_t zero_count = fields.Varint(6);
  const PlainSide negative = ReadPlainSide(fields, 8, spans.data());
  const PlainSide positive = ReadPlainSide(fields, 11, negative.spans_end);
  const uint64_t hint = fields.Varint(14);
  times.time = fields.Varint(15);
  const std::string_view bounds =
      fields.Take(FieldTag(16, kWireBytes)) ? fields.Bytes() : std::string_view();
  times.start = fields.Varint(17);

  const int64_t schema = UnZigZag(packed_schema);
  const size_t bound_count = bounds.size() / sizeof(double);
  const bool has_valid_bounds =
      schema == kCustomBucketsSchema
          ? zero_count == 0 && zero_threshold == 0 && negative.spans == 0 &&
                positive.first_index >= 0 &&
                positive.end_index <= static_cast<int64_t>(bound_count) + 1 &&
                bounds.size() % sizeof(double) == 0 && BoundsRise(bounds)
          : schema >= kMinSchema && schema <= kMaxSchema && bounds.empty();
  if (!fields.is_whole() || !has_valid_bounds || hint > static_cast<uint64_t>(ResetHint::kGauge) ||
      zero_count + negative.total + positive.total != count) {
    return false;
  }

  // A bound may grow from eight bytes to ten.
  char* at = Store<uint8_t>(out.Room(2 * message.size() + 4 * kPlainLookAhead), hint);
  at = StoreVarint(StoreVarint(at, 2 * count), 2 * zero_count);
  at = StoreVarint(StoreVarint(Store(at, sum), packed_schema), __builtin_bswap64(zero_threshold));
  at = StoreVarint(at, bound_count);
  for (size_t i = 0; i < bounds.size(); i += sizeof(FloatBits))
    at = StoreVarint(at, __builtin_bswap64(Load<FloatBits>(bounds.data() + i)));
  at = PackPlainSide(positive, negative.spans_end, at);
  out.SetEnd(PackPlainSide(negative, spans.data(), at));
  return true;
}

}  // namespace millrace::remote
