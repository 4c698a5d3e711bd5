#pragma once

// Appends protobuf fields with numbers below 16.

#include <string_view>

#include "remote/read/read_wire.h"

namespace millrace {

inline void PutStoreBytes(ByteBuffer& out, int number, std::string_view bytes) {
  StoreBytesField(out.Extend(NestedFieldSize(bytes.size())), number, bytes);
}

inline void PutStoreVarint(ByteBuffer& out, int number, int64_t value) {
  out.SetEnd(StoreVarintField(out.Room(kMaxFieldHeadBytes), number, value));
}

}  // namespace millrace
