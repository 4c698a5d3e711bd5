#pragma once

// Arrow's types, as far as Millrace reads them.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace millrace::arrow {

enum class ArrowKind : uint8_t {
  kNull,
  kBool,
  kSigned,
  kUnsigned,
  kFloat,
  kDecimal,
  kTimestamp,
  kDate,  // Days if 4 bytes wide, else milliseconds.
  kUtf8,
  kUtf8View,
  kList,
  kStruct,
  kOther,
};

struct ArrowType {
  ArrowKind kind = ArrowKind::kNull;
  int width = 0;                // The bytes of a value, or of an offset into a text or a list.
  int scale = 0;                // The decimal places of a decimal, or of a timestamp's seconds.
  std::string_view other_name;  // For kOther; static text.

  bool is_integer() const { return kind == ArrowKind::kSigned || kind == ArrowKind::kUnsigned; }
  bool is_number() const {
    return is_integer() || kind == ArrowKind::kFloat || kind == ArrowKind::kDecimal;
  }
  bool can_be_label() const {
    return is_number() || kind == ArrowKind::kUtf8 || kind == ArrowKind::kUtf8View ||
           kind == ArrowKind::kBool || kind == ArrowKind::kNull;
  }

  friend bool operator==(const ArrowType&, const ArrowType&) = default;
};

inline constexpr ArrowType kArrowMilliseconds = {ArrowKind::kTimestamp, 8, 3};
inline constexpr ArrowType kArrowDouble = {ArrowKind::kFloat, 8};
inline constexpr ArrowType kArrowLargeUtf8 = {ArrowKind::kUtf8, 8};
inline constexpr ArrowType kArrowView = {ArrowKind::kUtf8View, 16};

constexpr ArrowType OtherArrowType(std::string_view name) {
  return {.kind = ArrowKind::kOther, .other_name = name};
}
// kOther unless Arrow has such a decimal.
ArrowType DecimalArrowType(int bits, int scale);

// Keys and values.
using ArrowNotes = std::vector<std::pair<std::string, std::string>>;

// A column. A schema is a field too: a struct without a name.
struct ArrowField {
  std::string name;
  ArrowType type;                  // Of the dictionary's values, if there is one.
  std::optional<ArrowType> index;  // Set for a dictionary.
  std::vector<ArrowField> children;
  ArrowNotes notes;       // A schema's custom metadata. Written to IPC, and never read.
  bool has_zone = false;  // Of a timestamp that was read from IPC.

  // What the column's own buffers hold.
  const ArrowType& stored_type() const { return index ? *index : type; }
};

// As in int64 or dictionary, for messages.
std::string DescribeType(const ArrowField& field);

}  // namespace millrace::arrow
