#include "base/crc32c.h"

#include <isa-l/crc.h>

namespace millrace::inline base {

uint32_t Crc32c(std::string_view bytes, uint32_t before) {
  constexpr size_t kMaxPerCall = size_t{1} << 30;  // The length is an int.
  uint32_t state = ~before;
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, kMaxPerCall);
    state = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(piece.data())),
                        static_cast<int>(piece.size()), state);
    bytes.remove_prefix(piece.size());
  }
  return ~state;
}

}  // namespace millrace::inline base
