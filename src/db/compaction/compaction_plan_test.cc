#include "db/compaction/compaction_plan.h"

#include <map>
#include <random>

#include <gtest/gtest.h>

#include "db/catalog/manifest.h"

namespace millrace::db {
namespace {

using Places = std::vector<size_t>;

// Of a million samples and a megabyte for each unit of `size`, and flushed at time 0.
BlockEntry PlannedBlock(TimeRange range, uint64_t size) {
  return {.stats = {range, 1, size * 1'000'000, size << 20}};
}

// Blocks of these sizes in the partition that starts at 0.
std::vector<BlockEntry> OnePartition(std::initializer_list<uint64_t> sizes) {
  std::vector<BlockEntry> blocks;
  for (const uint64_t size : sizes) blocks.push_back(PlannedBlock({0, 99}, size));
  return blocks;
}

struct PlanSetting {
  int64_t partition_ms = 100;
  int64_t now_ms = 0;
  uint64_t max_input_bytes = UINT64_MAX;
  Timestamp cold_before = kMinTime;

  SpanLayout layout() const { return SpanLayout({partition_ms, cold_before}); }
};

Places Plan(const std::vector<BlockEntry>& blocks, const PlanSetting& setting = {},
            size_t unusable = SIZE_MAX) {
  return PlanCompaction(blocks, setting.layout(), {setting.now_ms, setting.max_input_bytes},
                        [unusable](size_t block) { return block != unusable; });
}

TEST(PlanCompaction, MergesOnlyWhenTheResultIsFourTimesTheLargest) {
  EXPECT_EQ(Plan({}), Places());
  EXPECT_EQ(Plan(OnePartition({1, 1, 1})), Places());
  EXPECT_EQ(Plan(OnePartition({1, 1, 1, 1})), Places({0, 1, 2, 3}));
  EXPECT_EQ(Plan(OnePartition({4, 1, 1, 1, 1})), Places({1, 2, 3, 4}));
}

TEST(PlanCompaction, FoldsAPartitionThatHasEndedAndGoneQuiet) {
  std::vector<BlockEntry> blocks = OnePartition({100, 4, 1});
  EXPECT_EQ(Plan(blocks, {100, kHourMs}), Places());
  blocks.push_back(PlannedBlock({100, 199}, 1));
  EXPECT_EQ(Plan(blocks, {100, kMinuteMs}), Places());
  EXPECT_EQ(Plan(blocks, {100, kHourMs}), Places({1, 2}));
}

TEST(PlanCompaction, NeverMergesAcrossABlockThatItCannotUse) {
  EXPECT_EQ(Plan(OnePartition({1, 1, 1, 1, 1}), {100}, 2), Places());
  EXPECT_EQ(Plan(OnePartition({1, 1, 1, 1, 1, 1}), {100}, 1), Places({2, 3, 4, 5}));
}

TEST(PlanCompaction, KeepsToTheBytesThatItMayTake) {
  EXPECT_EQ(Plan(OnePartition({1, 1, 1, 1, 1}), {100, 0, 4 << 20}).size(), 4);
  EXPECT_EQ(Plan(OnePartition({1, 1, 1, 1, 1}), {100, 0, 3 << 20}), Places());
}

TEST(PlanCompaction, JoinsPartitionsOnlyOnceTheyAreWider) {
  std::vector<BlockEntry> blocks;
  for (const Timestamp start : {0, 100, 200, 300})
    blocks.push_back(PlannedBlock({start, start + 99}, 1));
  EXPECT_EQ(Plan(blocks, {50, kHourMs}), Places());
  EXPECT_EQ(Plan(blocks, {100, kHourMs}), Places());
  EXPECT_EQ(Plan(blocks, {400, kHourMs}), Places({0, 1, 2, 3}));
}

TEST(PlanCompaction, MergesAColdSpanOnceABackfillHasPassedIt) {
  const PlanSetting cold = {.cold_before = 2000};
  std::vector<BlockEntry> blocks;
  const auto flush = [&](Timestamp start) {
    blocks.push_back(PlannedBlock({start, start + 99}, 1));
    blocks.back().rank = {std::ssize(blocks)};
  };
  for (Timestamp start = 0; start < 800; start += 100) flush(start);
  EXPECT_EQ(Plan(blocks, cold), Places());
  EXPECT_EQ(Plan(blocks, {.now_ms = kHourMs, .cold_before = 2000}).size(), 8);
  flush(800);
  EXPECT_EQ(Plan(blocks, cold), Places({0, 1, 2, 3, 4, 5, 6, 7}));
  while (blocks.size() < 8 + 64) flush(800);
  EXPECT_EQ(Plan(blocks, cold).size(), 64);
}

// As a merge would, with a block for each span that the chosen ones touch.
void CarryOut(const Places& chosen, const SpanLayout& layout, std::vector<BlockEntry>& blocks) {
  std::map<Timestamp, block::BlockStats> outputs;
  for (const size_t block : chosen) {
    const block::BlockStats& input = blocks[block].stats;
    for (Timestamp time = input.range.min; time <= input.range.max;) {
      const TimeRange partition = layout.SpanOf(time);
      block::BlockStats& output = outputs[partition.min];
      output.range.Extend(partition.Intersect(input.range));
      output.samples += input.samples;
      time = partition.max + 1;
    }
  }
  auto place = blocks.begin() + chosen.back() + 1;
  for (const auto& [start, stats] : outputs) place = blocks.insert(place, {.stats = stats});
  for (size_t i = chosen.size(); i-- > 0;) blocks.erase(blocks.begin() + chosen[i]);
}

bool JumpsOverAnOverlappingBlock(const Places& chosen, const std::vector<BlockEntry>& blocks) {
  for (const size_t moved : chosen) {
    for (size_t other = moved + 1; other < chosen.back(); ++other) {
      if (!std::ranges::binary_search(chosen, other) &&
          blocks[other].stats.range.Overlaps(blocks[moved].stats.range))
        return true;
    }
  }
  return false;
}

TEST(PlanCompaction, EndsAndKeepsTheOrderOfWritesWhateverTheWidthsWere) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    std::mt19937_64 random(seed);
    std::vector<BlockEntry> blocks(1 + random() % 30);
    for (BlockEntry& block : blocks) {
      const auto start = static_cast<Timestamp>(random() % 1000) - 500;
      block = PlannedBlock({start, start + static_cast<int64_t>(random() % 300)}, random() % 4);
    }
    const PlanSetting limits = {static_cast<int64_t>(30 + random() % 400),
                                seed % 2 == 0 ? 0 : kHourMs, UINT64_MAX,
                                seed % 3 == 0 ? kMinTime : 600};
    int rounds = 0;
    for (Places chosen; !(chosen = Plan(blocks, limits)).empty();) {
      ASSERT_LT(++rounds, 300) << "seed " << seed;
      ASSERT_FALSE(JumpsOverAnOverlappingBlock(chosen, blocks)) << "seed " << seed;
      CarryOut(chosen, limits.layout(), blocks);
    }
  }
}

}  // namespace
}  // namespace millrace::db
