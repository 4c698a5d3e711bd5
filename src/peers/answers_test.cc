#include "peers/answers.h"

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <absl/base/config.h>

#include "base/text.h"
#include "peers/testing/pair_fixture.h"

namespace millrace::peers {
namespace {

// Of the memory that this thread has touched for the first time.
int64_t FaultedBytes() {
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt * sysconf(_SC_PAGESIZE);
}

TEST_F(Pair, TheSenderOfAPageDoesNotHoldItsSamplesDecoded) {
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
  GTEST_SKIP() << "a sanitizer does not reuse freed memory";
#endif
  constexpr int kSeries = 1000;
  constexpr int kSamples = 250;
  ASSERT_OK(cluster.StartAll());
  Points points;
  for (int i = 0; i < kSamples; ++i) points.emplace_back(kOld + i * kSecondMs, i);
  for (int i = 0; i < kSeries; ++i) a().Put(Cat("m", i), points);
  const std::string request =
      EncodeRequest("default", {.kind = RequestKind::kSamples, .count = kMaxPageSamples});

  malloc_trim(0);
  const int64_t before = FaultedBytes();
  const std::string reply = cluster[0].node->Answer(request);
  EXPECT_LT(FaultedBytes() - before, int64_t{sizeof(WrittenSample)} * kSeries * kSamples / 4);

  std::string_view sealed = reply;
  ASSERT_TRUE(UnsealReply(sealed));
  ByteReader in(sealed);
  ASSERT_OK(Must(ReadReplyHead(in)).status);
  SamplePage answer;
  ReadAnswer(in, answer);
  ASSERT_EQ(answer.page.size(), kSeries);
  EXPECT_EQ(answer.page.back().samples.size(), kSamples);
}

}  // namespace
}  // namespace millrace::peers
