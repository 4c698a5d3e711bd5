// The frames of a streamed remote read, and the chunks in them. Each part of the input is a frame's
// payload, which gets its size and checksum here, unless it starts with '!'.

#include "base/crc32c.h"
#include "base/text.h"
#include "formats/prom_files.h"
#include "formats/prom_frames.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/target.h"

namespace millrace {
namespace {

void FuzzReadReply(std::string_view input) {
  ByteBuffer frames;
  for (std::string_view part : SplitParts(input)) {
    if (part.starts_with('!')) {
      part.remove_prefix(1);
    } else {
      PutVarint(frames, part.size());
      PutBig32(frames, Crc32c(part));
    }
    frames.append(part);
  }
  const size_t piece_bytes = 1 + HashOfInput(input) % 512;
  RequireChunkRoundTrip(RunImport(ImportPromFrames, frames.view(), {}, piece_bytes).store);
}

std::vector<std::string> ReadReplySeeds() {
  std::vector<std::string> seeds;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const ModelStore store(WithDerivedHints(SeedStore(seed, 2, 6).contents));
    const std::string frames = Require(RunExport(ExportPromFrames, store));
    std::string& input = seeds.emplace_back();
    for (ByteReader in(frames); !in.empty();) {
      const uint64_t size = in.Varint();
      in.Fixed<uint32_t>();
      input += Cat(in.Bytes(size), kPartSeparator);
    }
  }
  return seeds;
}

}  // namespace

const FuzzTarget kReadReplyTarget = {"read_reply", FuzzReadReply, ReadReplySeeds, true};

}  // namespace millrace
