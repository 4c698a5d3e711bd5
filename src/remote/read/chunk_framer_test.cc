#include "remote/read/chunk_framer.h"

#include "base/testing/status_matchers.h"
#include "remote/testing/remote_v1.pb.h"

namespace millrace::remote {
namespace {

TEST(ChunkFramer, PassesOnAChunkWhateverItsEncodingByte) {
  for (int encoding = 0; encoding <= UINT8_MAX; ++encoding) {
    ChunkFramer framer(0, 1 << 20, ChunkStarts::kKept);
    framer.AppendChunk({}, {static_cast<codec::PromEncoding>(encoding), {kMinTime, 1}, "bytes"});
    framer.EndSeries();
    ByteReader frame(framer.frames());
    const uint64_t size = frame.Varint();
    frame.Fixed<uint32_t>();
    ASSERT_EQ(frame.remaining(), size);
    oracle::ChunkedReadResponse message;
    ASSERT_TRUE(message.ParseFromString(std::string(frame.rest()))) << encoding;
    EXPECT_EQ(message.series(0).chunks(0).encoding(), encoding);
    EXPECT_EQ(message.series(0).chunks(0).data(), "bytes");
  }
}

}  // namespace
}  // namespace millrace::remote
