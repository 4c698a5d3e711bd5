#pragma once

#include <cstdint>
#include <string_view>

namespace millrace::inline base {

// CRC-32C (Castagnoli). Crc32c(b, Crc32c(a)) is the checksum of a followed by b.
uint32_t Crc32c(std::string_view bytes, uint32_t before = 0);

}  // namespace millrace::inline base
