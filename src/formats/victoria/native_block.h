#pragma once

// A block of VictoriaMetrics's native export. All its numbers are varints, and signed ones zigzag.
//
//   first time, last time, first value, count (unsigned), decimal exponent
//   a byte each: the times' encoding, the values' encoding, the bits of precision
//   the times and the values, each after its size (unsigned)
//
// A value is an integer times ten to the exponent. Release 1.79, which is Debian's, writes neither
// the last time nor the precision. A reply's first block shows which layout it has.

#include <memory>
#include <optional>
#include <string_view>

#include "base/bytes.h"
#include "formats/victoria/exported_samples.h"

struct ZSTD_DCtx_s;

namespace millrace::formats {

class NativeBlockDecoder {
 public:
  NativeBlockDecoder();

  // Replaces `out` with the samples in `range`, whose values have the bits that the JSON export
  // gives. Returns false for a block that is broken, lossy, or in an unknown encoding.
  bool Decode(std::string_view block, TimeRange range, ExportedSamples& out);

 private:
  enum class Layout : uint8_t { kFull, kShort };

  bool DecodeAs(Layout layout, std::string_view block, TimeRange range, ExportedSamples& out);
  // Decodes the first `wanted` of a column's `count` integers. `wanted` is at least one.
  bool DecodeColumn(uint8_t encoding, std::string_view bytes, int64_t first, size_t count,
                    size_t wanted);

  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> zstd_;
  std::optional<Layout> layout_;
  ByteBuffer decompressed_;
  Buffer<int64_t> column_;
};

}  // namespace millrace::formats
