#pragma once

#include <cstdint>
#include <string_view>

#include "base/bytes.h"

namespace millrace::remote {

enum WireType : uint8_t {
  kWireVarint = 0,
  kWireFixed64 = 1,
  kWireBytes = 2,
  kWireGroupStart = 3,
  kWireGroupEnd = 4,
  kWireFixed32 = 5,
};

constexpr uint32_t FieldTag(uint32_t number, WireType type) { return number << 3 | type; }

// Iterates over the fields of a protobuf message. It accepts everything that libprotobuf does,
// including unknown groups, which protozero rejects. To skip a field, the caller just ignores it.
class FieldReader {
 public:
  explicit FieldReader(std::string_view message) : in_(message) {}

  // False at the end, and at the first broken field.
  [[gnu::always_inline]] bool Next() {
    if (in_.empty()) return false;
    tag_ = static_cast<uint32_t>(in_.Varint());
    ReadValue(tag_, /*depth=*/0);
    return in_.ok();
  }
  bool ok() const { return in_.ok(); }
  std::string_view rest() const { return in_.rest(); }

  uint32_t tag() const { return tag_; }
  uint64_t number() const { return number_; }  // Of a varint or a fixed-width field.
  std::string_view bytes() const { return bytes_; }

  // Visits a repeated number's values in this field, whether it is packed or not.
  template <WireType kType, typename Visit>
  void ForEachNumber(Visit visit) {
    if ((tag_ & 7) == kType) return visit(number_);
    if ((tag_ & 7) != kWireBytes) return;
    ByteReader packed(bytes_);
    while (!packed.empty())
      visit(kType == kWireVarint ? packed.Varint() : packed.Fixed<uint64_t>());
    if (!packed.ok()) in_.Fail();
  }

 private:
  // Inlined, the switch has a branch history for each message type, and is mostly predicted.
  [[gnu::always_inline]] void ReadValue(uint32_t tag, int depth) {
    if (tag >> 3 == 0) return in_.Fail();
    switch (tag & 7) {
      case kWireVarint:
        number_ = in_.Varint();
        return;
      case kWireFixed64:
        number_ = in_.Fixed<uint64_t>();
        return;
      case kWireBytes:
        bytes_ = in_.String();
        return;
      case kWireFixed32:
        number_ = in_.Fixed<uint32_t>();
        return;
      case kWireGroupStart:
        return SkipGroup(tag >> 3, depth + 1);
      default:
        return in_.Fail();
    }
  }

  [[gnu::noinline]] void SkipGroup(uint32_t number, int depth) {
    constexpr int kDeepest = 100;
    if (depth > kDeepest) return in_.Fail();
    while (in_.ok()) {
      const auto tag = static_cast<uint32_t>(in_.Varint());
      if (tag == FieldTag(number, kWireGroupEnd)) return;
      ReadValue(tag, depth);
    }
  }

  ByteReader in_;
  uint32_t tag_ = 0;
  uint64_t number_ = 0;
  std::string_view bytes_;
};

}  // namespace millrace::remote
