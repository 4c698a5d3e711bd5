#include "otlp/gunzip.h"

#include <algorithm>
#include <memory>

#include <isa-l/igzip_lib.h>

#include "base/text.h"

namespace millrace::otlp {

absl::Status Gunzip(std::string_view body, size_t limit_bytes,
                    absl::FunctionRef<absl::Status(size_t)> reserve, ByteBuffer& out) {
  constexpr size_t kMinRoom = 64 << 10;
  const auto state = std::make_unique_for_overwrite<inflate_state>();
  isal_inflate_init(state.get());
  // The trailer gives the size, but only of the last member, and only if it is true.
  size_t room = body.size() < 4 ? 0 : Load<uint32_t>(body.end() - 4);
  room = std::min({room, 64 * body.size(), limit_bytes}) + 1;
  out.clear();
  while (true) {
    state->crc_flag = ISAL_GZIP;
    state->next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(body.data()));
    state->avail_in = static_cast<uint32_t>(std::min<size_t>(body.size(), UINT32_MAX));
    MR_TRY(reserve(room - 1));
    out.reserve(room);
    state->next_out = reinterpret_cast<uint8_t*>(out.end());
    state->avail_out = static_cast<uint32_t>(room - out.size());
    if (isal_inflate(state.get()) != ISAL_DECOMP_OK) break;
    out.SetEnd(reinterpret_cast<char*>(state->next_out));
    body.remove_prefix(reinterpret_cast<char*>(state->next_in) - body.data());
    if (out.size() > limit_bytes) {
      return absl::OutOfRangeError(Cat("the request expands to over the limit of ", limit_bytes,
                                       " bytes (--write.max-request-bytes)"));
    }
    if (state->block_state == ISAL_BLOCK_FINISH) {
      if (body.empty()) return absl::OkStatus();
      isal_inflate_reset(state.get());
    } else if (out.size() < room) {
      break;  // The input ends too early.
    }
    if (out.size() == room) room = std::min(std::max(2 * room, kMinRoom), limit_bytes + 1);
  }
  return absl::InvalidArgumentError("the body is not gzip, or is cut short or damaged");
}

}  // namespace millrace::otlp
