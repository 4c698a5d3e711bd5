#pragma once

// Appends protobuf fields with numbers below 16.

#include <string_view>

#include "remote/read/read_wire.h"

namespace millrace::thanos {

inline void PutStoreBytes(ByteBuffer& out, int number, std::string_view bytes) {
  remote::StoreBytesField(out.Extend(remote::NestedFieldSize(bytes.size())), number, bytes);
}

inline void PutStoreVarint(ByteBuffer& out, int number, int64_t value) {
  out.SetEnd(remote::StoreVarintField(out.Room(remote::kMaxFieldHeadBytes), number, value));
}

}  // namespace millrace::thanos
