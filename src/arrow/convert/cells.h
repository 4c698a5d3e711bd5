#pragma once

// Reads one cell of a column as a label's text or as a sample's value.

#include <string>
#include <string_view>

#include "arrow/ipc/array.h"

namespace millrace::arrow {

// A number in its shortest form without an exponent, or true or false. Replaces `out`.
void FormatCell(const ArrowType& type, const ArrayView& array, size_t row, std::string& out);

// For a type that can_be_label(). Null is the empty text. It borrows from `array` or `scratch`.
[[gnu::always_inline]] inline std::string_view CellText(const ArrowType& type,
                                                        const ArrayView& array, size_t row,
                                                        std::string& scratch) {
  if (type.kind == ArrowKind::kNull || !array.IsValid(row)) return {};
  if (type.kind == ArrowKind::kUtf8) return array.Utf8At(row, type.width);
  if (type.kind == ArrowKind::kUtf8View) return array.Utf8ViewAt(row);
  FormatCell(type, array, row, scratch);
  return scratch;
}

// The nearest double to a number; 0 or 1 for a boolean.
double CellNumber(const ArrowType& type, const ArrayView& array, size_t row);

}  // namespace millrace::arrow
