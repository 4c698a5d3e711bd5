#include "arrow/ipc/field.h"

#include "base/text.h"

namespace millrace::arrow {
namespace {

std::string NameOfType(const ArrowType& type) {
  const int bits = type.width * 8;
  switch (type.kind) {
    case ArrowKind::kNull:
      return "null";
    case ArrowKind::kBool:
      return "bool";
    case ArrowKind::kSigned:
      return Cat("int", bits);
    case ArrowKind::kUnsigned:
      return Cat("uint", bits);
    case ArrowKind::kFloat:
      return Cat("float", bits);
    case ArrowKind::kDecimal:
      return Cat("decimal", bits);
    case ArrowKind::kTimestamp:
      return "timestamp";
    case ArrowKind::kDate:
      return Cat("date", bits);
    case ArrowKind::kUtf8:
      return bits == 32 ? "utf8" : "large_utf8";
    case ArrowKind::kUtf8View:
      return "utf8_view";
    case ArrowKind::kList:
      return bits == 32 ? "list" : "large_list";
    case ArrowKind::kStruct:
      return "struct";
    case ArrowKind::kOther:
      break;
  }
  return std::string(type.other_name);
}

}  // namespace

ArrowType DecimalArrowType(int bits, int scale) {
  constexpr int kMaxDigits = 76;
  const bool known = bits == 32 || bits == 64 || bits == 128 || bits == 256;
  if (!known || scale < -kMaxDigits || scale > kMaxDigits) {
    return OtherArrowType("decimal of an unknown width or scale");
  }
  return {ArrowKind::kDecimal, bits / 8, scale};
}

std::string DescribeType(const ArrowField& field) {
  if (!field.index) return NameOfType(field.type);
  return field.type.can_be_label() ? "dictionary" : Cat("dictionary of ", NameOfType(field.type));
}

}  // namespace millrace::arrow
