#include "block/block_writer.h"

#include "block/testing/test_block.h"

namespace millrace::block {
namespace {

using absl::StatusCode;

TEST(BlockWriter, RefusesInputThatIsOutOfOrder) {
  const auto add = [](std::string_view second_series, const std::vector<Timestamp>& times) {
    TestBlock block;
    const auto writer = Must(BlockWriter::Create(block.fs, TestBlock::kPath));
    const Labels first = LabelsOf("b");
    const Labels second = LabelsOf(second_series);
    MR_TRY(writer->StartSeries(first.view()));
    MR_TRY(writer->StartSeries(second.view()));
    const std::vector<FloatBits> values(times.size());
    MR_TRY(writer->AddSamples({times, values}));
    return writer->AddSamples({times, values});
  };
  EXPECT_THAT(add("a", {}), FailsWith(StatusCode::kInvalidArgument, "a does not sort after b"));
  EXPECT_THAT(add("b", {}), FailsWith(StatusCode::kInvalidArgument, "b does not sort after b"));
  EXPECT_THAT(add("c", {2, 1}), FailsWith(StatusCode::kInvalidArgument, "series c: the times"));
  EXPECT_THAT(add("c", {1}), FailsWith(StatusCode::kInvalidArgument, "series c: the times"));
}

TEST(BlockWriter, ReportsEveryFailedCall) {
  const storage::ModelStore model = ModelWithEverything();
  TestBlock counted;
  ASSERT_OK(counted.Write(model));
  for (uint64_t call = 1; call <= counted.fs.counters().calls; ++call) {
    TestBlock block;
    block.fs.FailCall(call);
    EXPECT_THAT(block.Write(model), FailsWith(StatusCode::kInternal, TestBlock::kPath)) << call;
  }
}

TEST(BlockWriter, LeavesAFileThatSurvivesPowerLoss) {
  const storage::ModelStore model = ModelWithEverything();
  TestBlock block;
  ASSERT_OK(block.Write(model));
  ASSERT_OK(block.fs.SyncDir("/"));
  block.fs.PowerLoss();
  EXPECT_OK(ReadAllOf(*block.Open(), model));
}

}  // namespace
}  // namespace millrace::block
