#pragma once

#include <string>
#include <string_view>

#include "remote/proto/field_reader.h"

namespace millrace {

// Builds a protobuf message, a field at a time.
class SeedMessage {
 public:
  SeedMessage& Number(uint32_t number, uint64_t value,
                      remote::WireType type = remote::kWireVarint) {
    ByteBuffer field;
    PutVarint(field, remote::FieldTag(number, type));
    type == remote::kWireVarint ? PutVarint(field, value) : PutFixed(field, value);
    bytes += field.view();
    return *this;
  }
  SeedMessage& Text(uint32_t number, std::string_view text) {
    ByteBuffer field;
    PutVarint(field, remote::FieldTag(number, remote::kWireBytes));
    PutString(field, text);
    bytes += field.view();
    return *this;
  }

  std::string bytes;
};

}  // namespace millrace
