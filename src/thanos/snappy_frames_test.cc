#include "thanos/snappy_frames.h"

#include <snappy.h>

#include "base/bytes.h"
#include "base/crc32c.h"
#include "base/testing/status_matchers.h"

namespace millrace::thanos {
namespace {

const std::string kFramesStart("\xff\x06\0\0sNaPpY", 10);

std::string SnappyFrame(uint8_t type, std::string_view plain) {
  std::string body(plain);
  if (type == 0) snappy::Compress(plain.data(), plain.size(), &body);
  const uint32_t crc = Crc32c(plain);
  ByteBuffer frame;
  PutFixed<uint32_t>(frame, type | (body.size() + 4) << 8);
  PutFixed<uint32_t>(frame, (crc >> 15 | crc << 17) + 0xa282ead8);
  frame.append(body);
  return std::string(frame.view());
}

absl::StatusOr<std::string> Unframed(std::string_view message, size_t limit = 1 << 20) {
  ByteBuffer scratch;
  MR_ASSIGN(const std::string_view plain, ExpandIfFramed(message, limit, "--limit", scratch));
  return std::string(plain);
}

TEST(SnappyFrames, JoinsCompressedAndPlainFramesAndSkipsPadding) {
  const std::string full(64 << 10, 'a');
  EXPECT_EQ(Must(Unframed(kFramesStart + SnappyFrame(0, "") + SnappyFrame(0, full) +
                          SnappyFrame(0xfe, "pad") + kFramesStart + SnappyFrame(1, "end"))),
            full + "end");
  EXPECT_EQ(Must(Unframed(kFramesStart)), "");
}

TEST(SnappyFrames, PassesOnAMessageThatIsNotFramed) {
  EXPECT_EQ(Must(Unframed("\x0a\x01x")), "\x0a\x01x");
}

TEST(SnappyFrames, HoldsBothFormsToTheLimit) {
  const std::string frames = kFramesStart + SnappyFrame(0, "12345") + SnappyFrame(1, "678");
  EXPECT_OK(Unframed(frames, 8));
  EXPECT_TRUE(absl::IsOutOfRange(Unframed(frames, 7).status()));
  EXPECT_THAT(std::string(Unframed("12345678", 7).status().message()),
              testing::HasSubstr("--limit"));
}

TEST(SnappyFrames, RefusesAFrameThatIsCutReservedOrTooLong) {
  const std::string frame = SnappyFrame(0, "some text, some text");
  for (size_t size = 1; size < frame.size(); ++size)
    EXPECT_TRUE(absl::IsInvalidArgument(Unframed(kFramesStart + frame.substr(0, size)).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(Unframed(kFramesStart + SnappyFrame(2, "x")).status()));
  const std::string too_long = SnappyFrame(0, std::string((64 << 10) + 1, 'a'));
  EXPECT_TRUE(absl::IsInvalidArgument(Unframed(kFramesStart + too_long).status()));
}

TEST(SnappyFrames, NoFlippedBitOfAFramesBodyChangesTheText) {
  const std::string text = "some text, some text, some more text";
  const std::string frame = SnappyFrame(0, text);
  for (size_t bit = 8; bit < 8 * frame.size(); ++bit) {
    std::string damaged = frame;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
    EXPECT_EQ(Unframed(kFramesStart + damaged).value_or(text), text) << bit;
  }
}

}  // namespace
}  // namespace millrace::thanos
