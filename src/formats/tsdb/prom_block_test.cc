#include <gtest/gtest.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "codec/testing/prom_decoder.h"
#include "formats/chunks/prom_block_framer.h"
#include "formats/tsdb/prom_block_finder.h"
#include "formats/tsdb/prom_block_writer.h"
#include "io/files.h"
#include "io/testing/sim_file_system.h"
#include "storage/testing/model_store.h"

namespace millrace::formats {
namespace {

// What a block keeps of `contents`.
storage::StoreContents BlockEssence(storage::StoreContents contents) {
  for (auto& [labels, series] : contents) {
    series.exemplars.clear();
    for (auto& [time, sample] : series.samples) {
      if (sample.histogram) sample.histogram = codec::ChunkEssence(*sample.histogram);
    }
  }
  std::erase_if(contents, [](const auto& entry) { return entry.second.samples.empty(); });
  return contents;
}

absl::Status CollectFrames(std::string_view frames, storage::StoreContents& out) {
  StringSource in(frames);
  return ReadPromFrames(
      in, [&](uint64_t /*entry*/, LabelsView labels, const storage::SampleBatchView& batch) {
        for (size_t i = 0; i < batch.size(); ++i) {
          storage::ModelSample sample;
          if (!batch.values.empty()) sample.value = batch.values[i];
          if (!batch.histograms.empty())
            sample.histogram = codec::ChunkEssence(batch.histograms[i]);
          if (!batch.start_times.empty()) sample.start_time = batch.start_times[i];
          EXPECT_TRUE(out[Labels(labels)].samples.emplace(batch.times[i], sample).second);
        }
        return absl::OkStatus();
      });
}

std::string FramesOf(const storage::StoreContents& contents) {
  const auto list =
      Must(storage::ModelStore(storage::WithDerivedHints(contents)).Select({}, {}, {}));
  StringSink frames;
  EXPECT_OK(ExportPromFrames({*list}, frames));
  return frames.bytes();
}

class PromBlocks : public ::testing::Test {
 protected:
  PromBlocks() {
    for (Timestamp time = 1; time <= 300; ++time) {
      store_[R"(a{zone="x"})"].samples[time] = storage::FloatSample(time < 100 ? 0 : 0.5);
    }
    for (Timestamp time = 1; time <= 3; ++time) {
      store_["b"].samples[time] =
          storage::HistogramSample(HistogramOf({static_cast<uint64_t>(time)}));
    }
  }

  absl::StatusOr<std::vector<PromBlockMeta>> Write(const storage::StoreContents& contents,
                                                   const std::string& dir = "out") {
    PromBlockWriter writer(fs_, clock_, dir, options_);
    const std::string frames = FramesOf(contents);
    StringSource in(frames);
    MR_TRY(writer.AppendFrames(in));
    dropped_start_times_ = writer.dropped_start_times();
    return writer.Finish();
  }

  std::string WriteOneBlock() { return "out/" + Must(Write(store_.contents)).at(0).ulid; }

  // Each request body comes from a new reader, as when an import resumes.
  absl::StatusOr<storage::StoreContents> Read(const std::string& dir,
                                              const Relabeler& relabeler = Relabeler(),
                                              uint64_t piece_samples = 1'000'000) {
    storage::StoreContents contents;
    const FoundPromBlocks found = FindPromBlocks(fs_, {&dir, 1});
    if (!found.refused.empty()) return absl::DataLossError(found.refused.front());
    for (const FoundPromBlock& block : found.blocks) {
      for (PromBlockFramer::Piece piece; !piece.is_last;) {
        MR_ASSIGN(const auto reader, PromBlockReader::Open(fs_, block.dir));
        PromBlockFramer framer(*reader, relabeler, piece.next);
        piece = framer.Next(piece_samples);
        MR_TRY(piece.damage);
        MR_TRY(CollectFrames(piece.frames, contents));
      }
    }
    return contents;
  }

  void Put(const std::string& dir, std::string_view name, std::string_view contents) {
    EXPECT_OK(io::MakeDirs(fs_, dir + "/chunks"));
    EXPECT_OK(io::ReplaceFile(fs_, dir, name, contents));
  }

  io::SimFileSystem fs_{/*seed=*/1};
  ManualClock clock_{1'700'000'000'000};
  PromBlockOptions options_{.start_times = remote::ChunkStarts::kKept};
  storage::ModelStore store_;
  uint64_t dropped_start_times_ = 0;
};

TEST_F(PromBlocks, GiveBackWhatWasWrittenFromAlignedSpans) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    std::mt19937_64 random(seed);
    const storage::StoreContents contents = storage::RandomContents(random, 8, {-1000, 1000});
    options_.duration_ms = 500;
    options_.segment_bytes = 200 << seed;
    options_.buffer_bytes = 8 << seed;
    const std::string dir = Cat("out", seed);
    uint64_t samples = 0;
    for (const PromBlockMeta& meta : Must(Write(contents, dir))) {
      EXPECT_EQ((meta.range.min + 1000) / 500, (meta.range.max + 1000) / 500);
      EXPECT_TRUE(meta.ulid.starts_with("01HF7YAT00") && IsUlid(meta.ulid)) << meta.ulid;
      samples += meta.samples;
    }
    fs_.PowerLoss();
    ASSERT_EQ(Must(Read(dir, Relabeler(), 1 + 10 * seed)), BlockEssence(contents));
    for (const auto& [labels, series] : contents) samples -= series.samples.size();
    EXPECT_EQ(samples, 0);
  }
}

TEST_F(PromBlocks, CountTheStartTimestampsThatTheyDrop) {
  const storage::StoreContents without = store_.contents;
  store_["b"].samples[2].start_time = store_[R"(a{zone="x"})"].samples[7].start_time = 1;
  options_.start_times = remote::ChunkStarts::kDropped;
  EXPECT_EQ(Must(Read(WriteOneBlock())), BlockEssence(without));
  EXPECT_EQ(dropped_start_times_, 2);
}

TEST_F(PromBlocks, LeaveNothingHalfWrittenAfterAFailedCall) {
  for (uint64_t call = 1;; ++call) {
    const std::string dir = Cat("out", call);
    ASSERT_OK(io::MakeDirs(fs_, dir));
    const uint64_t errors = fs_.counters().injected_errors;
    fs_.FailCall(call);
    const bool written = Write(store_.contents, dir).ok();
    fs_.FailCall(0);
    ASSERT_EQ(written, fs_.counters().injected_errors == errors) << call;
    if (Must(fs_.List(dir)).empty()) continue;
    ASSERT_EQ(Must(Read(dir)), BlockEssence(store_.contents)) << call;
    if (written) break;
  }
}

TEST_F(PromBlocks, RefuseSeriesAndSamplesOutOfOrder) {
  const FloatBits value = 0;
  for (const auto& [name, time] : {std::pair{"a", Timestamp{9}}, std::pair{"b", Timestamp{5}}}) {
    PromBlockWriter writer(fs_, clock_, "out", options_);
    const Labels first = LabelsOf("b");
    const Labels second = LabelsOf(name);
    ASSERT_OK(writer.Append(first.view(), {std::vector<Timestamp>{5}, {&value, 1}}));
    EXPECT_TRUE(absl::IsInvalidArgument(writer.Append(second.view(), {{&time, 1}, {&value, 1}})));
  }
}

TEST_F(PromBlocks, HaveTheirTombstonesApplied) {
  const std::string dir = WriteOneBlock();
  const auto reader = Must(PromBlockReader::Open(fs_, dir));
  ByteBuffer stones;
  const auto remove = [&](const char* series, Timestamp min, Timestamp max) {
    PutVarint(stones, reader->series_offset() / kPromSeriesAlignment);
    PutSigned(stones, min);
    PutSigned(stones, max);
    std::erase_if(store_[series].samples, [&](const auto& sample) {
      return TimeRange{min, max}.Contains(sample.first);
    });
  };
  ASSERT_TRUE(Must(reader->NextSeries()));
  remove(R"(a{zone="x"})", 290, kMaxTime);
  remove(R"(a{zone="x"})", kMinTime, 120);
  ASSERT_TRUE(Must(reader->NextSeries()));
  remove("b", 2, 2);
  ByteBuffer file;
  file.append(kPromTombstonesHeader);
  PutChecked(file, stones.view());
  Put(dir, "tombstones", file.view());
  EXPECT_EQ(Must(Read(dir)), BlockEssence(store_.contents));
}

TEST_F(PromBlocks, LoseNoLabelValueThatIsNotDropped) {
  const std::string dir = WriteOneBlock();
  const LabelMap external = {{"cluster", "eu"}, {"replica", "1"}, {"zone", "y"}};
  for (const auto& [relabeling, expected] : std::vector<std::pair<Relabeling, const char*>>{
           {{}, R"(a{cluster="eu",exported_zone="x",replica="1",zone="y"})"},
           {{.dropped = {"replica", "zone"}}, R"(a{cluster="eu"})"},
           {{{"replica"}, {{"cluster", "us"}, {"A", "1"}}},
            R"(a{A="1",cluster="eu",exported_zone="x",zone="y"})"},
           {{{"replica", "zone"}, {{"zone", "z"}}}, R"(a{cluster="eu",zone="z"})"}}) {
    EXPECT_EQ(Must(Read(dir, Relabeler(relabeling, external))).begin()->first, LabelsOf(expected));
  }
}

TEST_F(PromBlocks, NeverGiveWrongSamplesForADamagedByte) {
  const std::string dir = WriteOneBlock();
  const storage::StoreContents expected = BlockEssence(store_.contents);
  for (const char* name : {"index", "chunks/000001", "tombstones"}) {
    const std::string path = io::JoinPath(dir, name);
    const size_t size = Must(io::ReadFile(fs_, path)).size();
    size_t noticed = 0;
    for (size_t offset = 0; offset < size; ++offset) {
      ASSERT_OK(fs_.FlipByte(path, offset));
      const absl::StatusOr<storage::StoreContents> read = Read(dir);
      ASSERT_TRUE(read.ok() ? *read == expected
                            : read.status().message().find(name) != std::string::npos)
          << name << " " << offset << " " << read.status();
      noticed += read.ok() ? 0 : 1;
      ASSERT_OK(fs_.FlipByte(path, offset));
    }
    EXPECT_GT(noticed, size / 3) << name;  // Padding and postings are not read.
  }
}

TEST_F(PromBlocks, AreFoundSkippedOrRefusedByName) {
  struct Case {
    std::string suffix, file, json_or_more, skipped, refused;
  };
  const std::string ulid = NewUlid(1);
  const std::string start = Cat(R"({"ulid":")", ulid, R"(","minTime":0,"maxTime":9,"version":)");
  int number = 0;
  for (const Case& each : std::vector<Case>{
           {"", "meta.json", R"(1,"thanos":{"labels":{"a":"b"},"downsample":{"resolution":0}}})"},
           {"", "deletion-mark.json", "1}", "marked for deletion"},
           {"", "meta.json", R"(1,"compaction":{"deletable":true}})", "marked for deletion"},
           {".tmp-for-deletion", "meta.json", "1}", "temporary"},
           {"", "meta.json", R"(1,"thanos":{"downsample":{"resolution":300000}}})", "", "to 5m"},
           {"", "meta.json", R"(1,"thanos":{"labels":{"a":1}}})", "", "is no string"},
           {"", "meta.json", R"(1,"thanos":7})", "", "wrong type"},
           {"", "meta.json", "2}", "", "version 2"},
           {"", "meta.json", "", "", "not JSON"},
           {"", "index", "", "", "incomplete"}}) {
    SCOPED_TRACE(each.json_or_more);
    const std::string root = Cat("bucket", ++number);
    Put(Cat(root, "/tenant/", ulid, each.suffix), each.file, start + each.json_or_more);
    const FoundPromBlocks found = FindPromBlocks(fs_, {&root, 1});
    ASSERT_EQ(found.blocks.size() + found.skipped.size() + found.refused.size(), 1);
    if (each.skipped.empty() && each.refused.empty()) {
      EXPECT_EQ(found.blocks.at(0).meta.external_labels, (LabelMap{{"a", "b"}}));
      continue;
    }
    const std::string message = (each.skipped.empty() ? found.refused : found.skipped).at(0);
    EXPECT_NE(message.find(each.skipped + each.refused), std::string::npos) << message;
    EXPECT_NE(message.find(ulid), std::string::npos);
  }
}

TEST_F(PromBlocks, FramesThatAreCutShortOrDamagedAreRefused) {
  const std::string frames = FramesOf({*store_.contents.begin()});
  for (size_t i = 1; i < frames.size(); ++i) {
    std::string damaged = frames;
    damaged[i] ^= 1;
    storage::StoreContents contents;
    EXPECT_TRUE(absl::IsInvalidArgument(CollectFrames(damaged, contents))) << i;
    EXPECT_TRUE(absl::IsInvalidArgument(CollectFrames(frames.substr(0, i), contents))) << i;
  }
}

}  // namespace
}  // namespace millrace::formats
