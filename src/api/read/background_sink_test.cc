#include "api/read/background_sink.h"

#include <random>

#include "base/testing/status_matchers.h"

namespace millrace::api {
namespace {

class FailingByteSink final : public ByteSink {
 public:
  absl::Status Write(std::string_view /*bytes*/) override {
    return ++writes < 3 ? absl::OkStatus() : absl::CancelledError("gone");
  }
  int writes = 0;
};

TEST(BackgroundSink, KeepsEveryByteInOrderWhileWritingConcurrently) {
  std::mt19937_64 random(1);
  for (const size_t writes : {0, 1, 200}) {
    StringSink out;
    std::string expected;
    BackgroundSink sink(out);
    for (size_t i = 0; i < writes; ++i) {
      const std::string bytes(random() % (size_t{1} << random() % 21), static_cast<char>(i));
      expected += bytes;
      ASSERT_OK(sink.Write(bytes));
    }
    ASSERT_OK(sink.Finish());
    EXPECT_TRUE(out.bytes() == expected);
  }
}

TEST(BackgroundSink, StopsAtTheFirstErrorOfItsConcurrentWriterAndReturnsIt) {
  for (const size_t buffers : {3, 30}) {
    FailingByteSink out;
    {
      BackgroundSink sink(out);
      absl::Status status = sink.Write(std::string(buffers * BackgroundSink::kBufferBytes, 'x'));
      if (status.ok()) status = sink.Finish();
      EXPECT_THAT(status, FailsWith(absl::StatusCode::kCancelled, "gone"));
    }
    EXPECT_EQ(out.writes, 3);
  }
}

}  // namespace
}  // namespace millrace::api
