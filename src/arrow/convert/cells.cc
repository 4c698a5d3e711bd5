#include "arrow/convert/cells.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace millrace::arrow {
namespace {

float FromHalfFloat(uint16_t bits) {
  const int exponent = bits >> 10 & 0x1f;
  const int fraction = bits & 0x3ff;
  float size = std::ldexp(exponent == 0 ? fraction : fraction | 0x400, std::max(exponent, 1) - 25);
  if (exponent == 0x1f) size = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -size : size;
}

float NarrowFloatAt(const ArrowType& type, const ArrayView& array, size_t row) {
  return type.width == 2 ? FromHalfFloat(array.At<uint16_t>(row)) : array.At<float>(row);
}

template <typename Float>
std::string FormatFloatCell(Float number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "+Inf" : "-Inf";
  std::array<char, 400> text;  // The smallest double has 324 places.
  return {
      text.data(),
      std::to_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed).ptr};
}

std::string FormatDecimalCell(const ArrowType& type, const char* bytes) {
  std::array<uint32_t, 8> storage = {};
  const std::span<uint32_t> words(storage.data(), type.width / 4);
  std::memcpy(words.data(), bytes, type.width);
  const bool negative = words.back() >> 31 != 0;
  if (negative) {
    bool carry = true;
    for (uint32_t& word : words) {
      word = ~word + uint32_t{carry};
      carry = carry && word == 0;
    }
  }
  const auto is_zero = [&] { return std::ranges::max(words) == 0; };
  std::string text(type.scale < 0 && !is_zero() ? -type.scale : 0, '0');  // Built backwards.
  for (int place = 0; place == 0 || place <= type.scale || !is_zero(); ++place) {
    if (place > 0 && place == type.scale) text += '.';
    uint64_t rest = 0;
    for (size_t i = words.size(); i-- > 0; rest %= 10) {
      rest = rest << 32 | words[i];
      words[i] = rest / 10;
    }
    text += static_cast<char>('0' + rest);
  }
  if (negative) text += '-';
  std::ranges::reverse(text);
  return text;
}

}  // namespace

void FormatCell(const ArrowType& type, const ArrayView& array, size_t row, std::string& out) {
  if (type.kind == ArrowKind::kBool) {
    out = BitAt(array.values, array.offset + row) ? "true" : "false";
  } else if (type.kind == ArrowKind::kSigned) {
    out = std::to_string(array.IntegerAt(row, type));
  } else if (type.kind == ArrowKind::kUnsigned) {
    out = std::to_string(static_cast<uint64_t>(array.IntegerAt(row, type)));
  } else if (type.kind == ArrowKind::kDecimal) {
    out = FormatDecimalCell(type, array.Address(row, type.width));
  } else if (type.width == 8) {
    out = FormatFloatCell(array.At<double>(row));
  } else {
    out = FormatFloatCell(NarrowFloatAt(type, array, row));
  }
}

double CellNumber(const ArrowType& type, const ArrayView& array, size_t row) {
  if (type.kind == ArrowKind::kBool) return BitAt(array.values, array.offset + row) ? 1 : 0;
  if (type.kind == ArrowKind::kSigned) return array.IntegerAt(row, type);
  if (type.kind == ArrowKind::kUnsigned) return static_cast<uint64_t>(array.IntegerAt(row, type));
  if (type.kind == ArrowKind::kFloat) {
    return type.width == 8 ? array.At<double>(row) : NarrowFloatAt(type, array, row);
  }
  // By way of text, which rounds once.
  const std::string text = FormatDecimalCell(type, array.Address(row, type.width));
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace millrace::arrow
