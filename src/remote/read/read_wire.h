#pragma once

// The protobuf that both forms of reply write. Every field here has a number below 16, and so a tag
// of one byte.

#include <string_view>

#include "base/bytes.h"
#include "model/labels.h"

namespace millrace::remote {

// The most that a tag and a varint or a length take.
inline constexpr size_t kMaxFieldHeadBytes = 1 + kMaxVarintBytes;

constexpr size_t NestedFieldSize(size_t size) { return 1 + VarintSize(size) + size; }

// Each of these returns the position after what it wrote.
inline char* StoreVarintField(char* at, int number, int64_t value) {
  *at = static_cast<char>(number << 3);
  return StoreVarint(at + 1, value);
}
inline char* StoreFieldHead(char* at, int number, size_t size) {
  *at = static_cast<char>(number << 3 | 2);
  return StoreVarint(at + 1, size);
}
inline char* StoreBytesField(char* at, int number, std::string_view bytes) {
  at = StoreFieldHead(at, number, bytes.size());
  return at + bytes.copy(at, bytes.size());
}

// Appends a series' labels as its field 1.
inline void PutLabelFields(LabelsView labels, ByteBuffer& out) {
  for (const LabelView& label : labels) {
    const size_t size = NestedFieldSize(label.name.size()) + NestedFieldSize(label.value.size());
    char* at = StoreFieldHead(out.Room(kMaxFieldHeadBytes + size), 1, size);
    out.SetEnd(StoreBytesField(StoreBytesField(at, 1, label.name), 2, label.value));
  }
}

}  // namespace millrace::remote
