#include "thanos/grpc_wire.h"

#include <gtest/gtest.h>

namespace millrace::thanos {
namespace {

using namespace std::literals;

TEST(GrpcWire, ReadsTimeouts) {
  EXPECT_EQ(ParseGrpcTimeout("2H"), 2h);
  EXPECT_EQ(ParseGrpcTimeout("3M"), 3min);
  EXPECT_EQ(ParseGrpcTimeout("4S"), 4s);
  EXPECT_EQ(ParseGrpcTimeout("1500m"), 1500ms);
  EXPECT_EQ(ParseGrpcTimeout("99999999u"), 99'999'999us);
  EXPECT_EQ(ParseGrpcTimeout("0n"), 0ns);
  for (const char* text : {"", "S", "5", "5s", "-5S", "1.5S", "99999999H", "99999999999n"})
    EXPECT_EQ(ParseGrpcTimeout(text), std::nullopt) << text;
}

TEST(GrpcWire, EscapesAndCutsAStatusText) {
  EXPECT_EQ(EncodeGrpcStatusText(" 5% of\né "), "%205%25 of%0A%C3%A9%20");
  const std::string start(1999, 'x');
  EXPECT_EQ(EncodeGrpcStatusText(start + "y"), start + "y");
  EXPECT_EQ(EncodeGrpcStatusText(start + "é"), start + "...");
}

std::string TakeFromOutbox(GrpcOutbox& outbox, size_t size) {
  std::string out(size, '?');
  out.resize(outbox.Take(out));
  return out;
}

TEST(GrpcOutbox, DropsNoMessageThatHasBegun) {
  const std::string large(70'000, 'x');
  GrpcOutbox outbox;
  outbox.Add("");
  outbox.Add("ab");
  outbox.Add(large);
  outbox.Add(large);
  EXPECT_EQ(TakeFromOutbox(outbox, 18), "\0\0\0\0\0\0\0\0\0\2ab\0\0\1\x11\x70x"s);
  outbox.DropUnsent();
  EXPECT_EQ(outbox.bytes(), large.size() - 1);
  EXPECT_EQ(TakeFromOutbox(outbox, 1 << 20), large.substr(1));
  outbox.Add("c");
  outbox.DropUnsent();
  EXPECT_EQ(TakeFromOutbox(outbox, 10), "");
}

}  // namespace
}  // namespace millrace::thanos
