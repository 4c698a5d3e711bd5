#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "arrow/ipc/field.h"
#include "base/bytes.h"

namespace millrace::arrow {

inline bool BitAt(const char* bits, size_t index) {
  return (bits[index / 8] >> index % 8 & 1) != 0;
}
constexpr size_t BitmapBytes(size_t bits) { return (bits + 7) / 8; }

// The 16 bytes that stand for one text of a Utf8View column.
struct ArrowTextView {
  static constexpr uint32_t kMaxInlineBytes = 12;

  uint32_t size;
  uint32_t prefix;  // A short text lies here and in the next two members.
  uint32_t buffer;
  uint32_t offset;
};

// Borrows the buffers of one Arrow array, which need not be aligned. Its offsets have been checked
// against them. Dictionary indices have not, so check each before use. A record batch is an array
// of the struct type.
struct ArrayView {
  size_t length = 0;
  size_t offset = 0;               // The rows of each buffer that come before row 0.
  const char* validity = nullptr;  // Null if no row is null.
  size_t null_count = 0;           // Known only in arrays that Millrace built.
  const char* values = nullptr;    // Values, bits, offsets, views or indices.
  const char* text = nullptr;      // What a Utf8's offsets refer to.
  std::vector<const char*> view_text;
  // A struct's members, which have its rows; a list's items; or a dictionary's values.
  std::vector<ArrayView> children;
  // If not zero, a dictionary with the same number starts with the same values.
  uint64_t dictionary_version = 0;

  bool IsValid(size_t row) const { return validity == nullptr || BitAt(validity, offset + row); }
  const char* Address(size_t row, size_t width) const { return values + (offset + row) * width; }
  template <typename T>
  T At(size_t row) const {
    return Load<T>(Address(row, sizeof(T)));
  }
  // Where a row's text or items start. `row` may be `length`.
  size_t OffsetAt(size_t row, int width) const {
    return width == 4 ? At<int32_t>(row) : At<int64_t>(row);
  }

  // For an integer `type`. A uint64 comes back with the same bits.
  int64_t IntegerAt(size_t row, const ArrowType& type) const {
    const bool is_signed = type.kind != ArrowKind::kUnsigned;
    switch (type.width) {
      case 1:
        return is_signed ? int64_t{At<int8_t>(row)} : At<uint8_t>(row);
      case 2:
        return is_signed ? int64_t{At<int16_t>(row)} : At<uint16_t>(row);
      case 4:
        return is_signed ? int64_t{At<int32_t>(row)} : At<uint32_t>(row);
      default:
        return At<int64_t>(row);
    }
  }

  std::string_view Utf8At(size_t row, int width) const {
    const size_t start = OffsetAt(row, width);
    return {text + start, OffsetAt(row + 1, width) - start};
  }
  // The row must not be null.
  std::string_view Utf8ViewAt(size_t row) const {
    const auto view = At<ArrowTextView>(row);
    if (view.size > ArrowTextView::kMaxInlineBytes) {
      return {view_text[view.buffer] + view.offset, view.size};
    }
    return {Address(row, sizeof(view)) + sizeof(view.size), view.size};
  }
};

// The bytes of `values` that an array of `rows` rows has. For a type other than kOther.
constexpr size_t ValueBytes(const ArrowType& type, size_t rows) {
  if (type.kind == ArrowKind::kBool) return BitmapBytes(rows);
  const bool has_offsets = type.kind == ArrowKind::kUtf8 || type.kind == ArrowKind::kList;
  return (rows + size_t{has_offsets}) * type.width;
}

// An array's buffers in Arrow's order, with an empty one for absent validity.
struct ArrayBuffers {
  std::string_view parts[3];
  size_t count = 0;
};

// For an array that Millrace built: it has no offset, and is not a Utf8View or of the null type.
ArrayBuffers BuffersOf(const ArrowType& stored_type, const ArrayView& array);

// Makes `array` all nulls. `zeros` is as long as the longest buffer that the field needs.
void DescribeNulls(const ArrowField& field, size_t rows, const char* zeros, ArrayView& array);

// A validity bitmap under construction.
class BitmapBuilder {
 public:
  void Append(bool bit, size_t count = 1);
  size_t size() const { return size_; }
  // Sets the array's length and nulls.
  void Describe(ArrayView& array) const;
  void Clear();

 private:
  ByteBuffer bytes_;
  size_t size_ = 0;
  size_t zeros_ = 0;
};

}  // namespace millrace::arrow
