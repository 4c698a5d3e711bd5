#include "arrow/ipc/array.h"

namespace millrace::arrow {

ArrayBuffers BuffersOf(const ArrowType& stored_type, const ArrayView& array) {
  ArrayBuffers buffers = {.count = 1};
  if (array.validity != nullptr) buffers.parts[0] = {array.validity, BitmapBytes(array.length)};
  if (stored_type.kind == ArrowKind::kStruct) return buffers;
  buffers.parts[buffers.count++] = {array.values, ValueBytes(stored_type, array.length)};
  if (stored_type.kind == ArrowKind::kUtf8) {
    buffers.parts[buffers.count++] = {array.text, array.OffsetAt(array.length, stored_type.width)};
  }
  return buffers;
}

void DescribeNulls(const ArrowField& field, size_t rows, const char* zeros, ArrayView& array) {
  array.length = array.null_count = rows;
  array.validity = array.values = zeros;
  if (field.index) return;
  array.children.resize(field.children.size());
  for (size_t i = 0; i < field.children.size(); ++i) {
    const size_t child_rows = field.type.kind == ArrowKind::kStruct ? rows : 0;
    DescribeNulls(field.children[i], child_rows, zeros, array.children[i]);
  }
}

void BitmapBuilder::Append(bool bit, size_t count) {
  size_t at = size_;
  size_ += count;
  bytes_.resize(BitmapBytes(size_), 0);
  if (!bit) {
    zeros_ += count;
    return;
  }
  const auto set = [this](size_t index) { bytes_[index / 8] |= static_cast<char>(1 << index % 8); };
  for (; at < size_ && at % 8 != 0; ++at) set(at);
  if (const size_t whole = (size_ - at) / 8; whole != 0) {
    std::memset(&bytes_[at / 8], 0xff, whole);
    at += whole * 8;
  }
  for (; at < size_; ++at) set(at);
}

void BitmapBuilder::Describe(ArrayView& array) const {
  array.length = size_;
  array.null_count = zeros_;
  array.validity = zeros_ == 0 ? nullptr : bytes_.data();
}

void BitmapBuilder::Clear() {
  bytes_.clear();
  size_ = 0;
  zeros_ = 0;
}

}  // namespace millrace::arrow
