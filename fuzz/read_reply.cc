// Remote read's replies, and the chunks in them. If the first byte is odd, the rest is a message of
// samples. Otherwise each part of the rest is a frame's payload, which gets its size and checksum
// here unless it starts with '!'.

#include "base/crc32c.h"
#include "base/text.h"
#include "formats/chunks/piece_framer.h"
#include "formats/tsdb/prom_files.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/target.h"
#include "remote/write/decompressor.h"

namespace millrace {
namespace {

std::string FramesOfParts(std::string_view input) {
  ByteBuffer frames;
  for (std::string_view part : SplitParts(input)) {
    if (part.starts_with('!')) {
      part.remove_prefix(1);
    } else {
      PutVarint(frames, part.size());
      formats::PutBig32(frames, Crc32c(part));
    }
    frames.append(part);
  }
  return std::string(frames.view());
}

// As `millrace import --from` does.
void CheckPassingOn(std::string_view reply, remote::ReadForm form) {
  const formats::Relabeling relabeling = {.dropped = {"job"}};
  constexpr TimeRange kAsked = {kMinuteMs, 9 * kMinuteMs + 30 * kSecondMs};
  StringSink passed;
  const auto emit = [&](std::string_view frames, uint64_t samples) {
    MR_CHECK(samples > 0 && !frames.empty());
    return passed.Write(frames);
  };
  formats::PieceFramer framer(relabeling, kAsked, /*piece_samples=*/5, emit);
  StringSource in(reply);
  Succeeded(framer.Read(in, form), {kBadInput, kOverLimit});
  if (passed.bytes().empty()) return;
  const ImportOutcome outcome = RunImport(formats::ImportPromFrames, passed.bytes(), {});
  if (form != remote::ReadForm::kSamples) return;  // Whole chunks are passed on unread.
  Require(outcome.status);
  MR_CHECK(outcome.store.contents.empty() || kAsked.Covers(outcome.store.SampleRange()));
}

void FuzzReadReply(std::string_view input) {
  if (TakeByte(input) % 2 == 1)
    return CheckPassingOn(SnappyCompressed(input), remote::ReadForm::kSamples);
  const std::string frames = FramesOfParts(input);
  const uint32_t hash = HashOfInput(input);
  if (hash % 2 == 0) return CheckPassingOn(frames, remote::ReadForm::kStreamedChunks);
  RequireChunkRoundTrip(RunImport(formats::ImportPromFrames, frames, {}, 1 + hash / 2 % 512).store);
}

std::string SamplesReplyOf(const storage::Queryable& source) {
  InlineExecutor helpers;
  StringSink reply;
  Require(remote::AnswerRead(source, {{remote::ReadQuery()}, remote::ReadForm::kSamples}, {}, {},
                             helpers, [&](std::string_view bytes) { return reply.Write(bytes); }));
  return std::string(Require(remote::Decompressor(1 << 20, "the limit").Snappy(reply.bytes())));
}

std::vector<std::string> ReadReplySeeds() {
  std::vector<std::string> seeds;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const storage::ModelStore store(storage::WithDerivedHints(SeedStore(seed, 2, 6).contents));
    const std::string frames = Require(RunExport(formats::ExportPromFrames, store));
    if (seed < 12) seeds.push_back('\1' + SamplesReplyOf(store));
    std::string& input = seeds.emplace_back(1, '\0');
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
