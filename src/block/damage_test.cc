#include <random>

#include "base/bytes.h"
#include "base/crc32c.h"
#include "block/testing/test_block.h"
#include "io/files.h"

namespace millrace::block {
namespace {

using absl::StatusCode;

TEST(BlockDamage, IsReportedForAFlippedByteAtEveryPosition) {
  const storage::ModelStore model = ModelWithEverything();
  TestBlock block;
  const uint64_t size = Must(block.Write(model)).bytes;
  ASSERT_OK(ReadAllOf(*block.Open(), model));
  for (uint64_t at = 0; at < size; ++at) {
    for (const uint8_t mask : {0x04, 0xff}) {
      ASSERT_OK(block.fs.FlipByte(TestBlock::kPath, at, mask));
      const auto code = at / 4 == 1 ? StatusCode::kFailedPrecondition : StatusCode::kDataLoss;
      ASSERT_THAT(block.Verify(), FailsWith(code, TestBlock::kPath)) << at;
      ASSERT_THAT(ReadAllOf(*block.Open(), model), FailsWith(code, TestBlock::kPath)) << at;
      ASSERT_OK(block.fs.FlipByte(TestBlock::kPath, at, mask));
    }
  }
}

TEST(BlockDamage, IsReportedForAFileCutShortAnywhere) {
  TestBlock block;
  ASSERT_OK(block.Write(ModelWithEverything()));
  const std::string bytes = Must(io::ReadFile(block.fs, TestBlock::kPath));
  for (size_t size = 0; size < bytes.size(); ++size) {
    block.SetBytes(bytes.substr(0, size));
    ASSERT_THAT(block.Verify(), FailsWith(StatusCode::kDataLoss, TestBlock::kPath)) << size;
    ASSERT_THAT(storage::ReadContents(*block.Open()),
                FailsWith(StatusCode::kDataLoss, TestBlock::kPath))
        << size;
  }
}

TEST(BlockDamage, SparesReadsOfOtherPages) {
  std::mt19937_64 random(1);
  storage::ModelStore model;
  for (Timestamp time = 0; time < 6000; ++time) model["a"].samples[time] = {.value = random()};
  model["b"].samples[1] = storage::FloatSample(1);
  TestBlock block;
  ASSERT_OK(block.Write(model));
  ASSERT_OK(block.fs.FlipByte(TestBlock::kPath, 100));
  const auto source = block.Open();
  EXPECT_THAT(storage::ReadContents(*source, SelectorOf("a")),
              FailsWith(StatusCode::kDataLoss, TestBlock::kPath));
  ExpectSameRead(*source, model, SelectorOf("b"));
}

// Whether reading the block reports damage. If not, it must meet the contract of a Queryable.
bool IsRefused(const storage::Queryable& block, const Selector& selector = {},
               TimeRange range = {}) {
  const absl::StatusOr<storage::StoreContents> contents =
      storage::ReadContents(block, selector, range);
  if (absl::IsDataLoss(contents.status())) return true;
  for (const auto& [labels, series] : Must(contents)) {
    std::string_view before;
    for (const auto& [name, value] : labels.view()) {
      EXPECT_TRUE(name > std::exchange(before, name) && !value.empty());
    }
  }
  return false;
}

// Changes each byte of each page in several ways, puts its checksum right, and calls `read`.
void ForEachSealedChange(TestBlock& block, absl::FunctionRef<void()> read) {
  const std::string bytes = Must(io::ReadFile(block.fs, TestBlock::kPath));
  for (uint64_t page = 8, end = 0; page < bytes.size() - 12; page = end + 4) {
    end = page + 5 + Load<uint32_t>(&bytes[page]);
    for (size_t at = page + 4; at < end; ++at) {
      for (const int change : {1, -1, 0x40, 0x80}) {
        std::string changed = bytes;
        changed[at] = static_cast<char>(changed[at] + change);
        const uint32_t seed = Crc32c({reinterpret_cast<const char*>(&page), sizeof(page)});
        Store(&changed[end], Crc32c(changed.substr(page, end - page), seed));
        block.SetBytes(changed);
        ASSERT_OK(block.Verify());
        read();
      }
    }
  }
}

// The results may be wrong. The point is that the sanitizers find no bad memory access.
TEST(BlockDamage, BehindValidChecksumsBreaksNoPromiseOfAReader) {
  TestBlock block;
  const uint64_t size = Must(block.Write(ModelWithEverything())).bytes;
  const Selector selector = SelectorOf(R"({job="api", __name__=~".*[a-z]"})");
  size_t refused = 0;
  ForEachSealedChange(block, [&] {
    const auto source = block.Open();
    refused += IsRefused(*source) + IsRefused(*source, selector, {3, 50'000});
    refused += absl::IsDataLoss(source->ReadMetadata({}).status());
  });
  EXPECT_GT(refused, size);
}

TEST(BlockDamage, BehindValidChecksumsShowsNoFoldedSampleOutsideItsRange) {
  TestBlock block;
  storage::ModelStore model = ModelWithSummaries(9);
  model.contents.erase(LabelsOf("histogram"));
  ASSERT_OK(block.Write(model));
  size_t refused = 0;
  uint64_t hidden = 0;
  ForEachSealedChange(block, [&] {
    const auto kind = static_cast<storage::FoldKind>(1 + refused % 7);
    const auto folded =
        ReadFolded(*block.Open(), {kind, 3 * kHourMs, 5 * kHourMs, 2 * kHourMs, kHourMs}, hidden);
    refused += folded.ok() ? 0 : 1;
    if (!folded.ok()) return;
    for (const auto& [labels, series] : *folded) {
      for (const auto& [time, sample] : series.samples)
        EXPECT_TRUE(2 * kHourMs < time && time <= 5 * kHourMs);
    }
  });
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace millrace::block
