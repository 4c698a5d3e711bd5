// Other libraries' files, with their compression and their dictionaries, are in tests/judged.

#include <fstream>
#include <thread>

#include "arrow/convert/export.h"
#include "arrow/convert/import.h"
#include "arrow/directory/arrow_directory.h"
#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "io/testing/temp_dir.h"
#include "model/serialization.h"
#include "storage/testing/model_store.h"

namespace millrace::arrow {
namespace {

class RecordingAppender final : public storage::Appender {
 public:
  void Write(storage::WriteBatch& batch, Done done) override {
    const storage::SampleRows& rows = batch.rows;
    const auto* histogram = rows.histograms.begin();
    std::vector<LabelView> labels;
    for (size_t row = 0; row < rows.size(); ++row) {
      EXPECT_OK(batch.labels->ReadLabels(rows.series[row], labels));
      storage::ModelSample& sample = contents[Labels(labels)].samples[rows.times[row]];
      sample = {.value = rows.values[row], .start_time = rows.start_time(row)};
      if (histogram == rows.histograms.end() || histogram->row != row) continue;
      ByteReader packed(rows.at(histogram++->packed));
      UnpackHistogram(packed, sample.histogram.emplace());
    }
    done({});
  }

  storage::StoreContents contents;
};

std::string Exported(const storage::StoreContents& contents, storage::ExportWriter write) {
  StringSink out;
  EXPECT_OK(write({*Must(storage::ModelStore(contents).Select({}, {}, {}))}, out));
  return out.bytes();
}

absl::StatusOr<storage::StoreContents> Imported(std::string_view bytes) {
  RecordingAppender sink;
  storage::Importer importer(sink);
  StringSource in(bytes);
  const absl::Status read = ReadArrow(in, {}, importer);
  MR_TRY(importer.Finish());
  MR_TRY(read);
  return sink.contents;
}

storage::StoreContents RandomSamples(std::mt19937_64& random, size_t series) {
  storage::StoreContents contents = storage::RandomContents(random, series, {-500, 500});
  for (auto& [labels, one] : contents) one.exemplars.clear();
  std::erase_if(contents, [](const auto& entry) { return entry.second.samples.empty(); });
  return contents;
}

TEST(ArrowIpc, ExportThenImportGivesTheSameBits) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    std::mt19937_64 random(seed);
    const storage::StoreContents contents = RandomSamples(random, seed);
    for (const storage::ExportWriter write : {WriteArrowStream, WriteArrowFile}) {
      ASSERT_EQ(Must(Imported(Exported(contents, write))), contents) << "seed " << seed;
    }
  }
}

TEST(ArrowIpc, KeepsLabelsThatHaveTheNamesOfOtherColumns) {
  storage::ModelStore store;
  store[R"(m{value="a", Timestamp="b", greptime_value="c", histogram="d", start_timestamp="e",
             "label:value"="f", __index_level_0__="g"})"]
      .samples[1] = storage::FloatSample(2);
  EXPECT_EQ(Must(Imported(Exported(store.contents, WriteArrowStream))), store.contents);
}

TEST(ArrowIpc, KeepsSeriesThatSpanBatchesWhoseOtherColumnsAreAllNull) {
  storage::ModelStore store;
  auto& samples = store["long"].samples;
  for (Timestamp time = 0; time < 70'000; ++time) samples[time] = storage::FloatSample(time);
  store[R"(a{job="x"})"].samples[5] = {.histogram = HistogramOf({1, 2}), .start_time = 4};
  store[R"(z{env="y"})"].samples[6] = {.value = kStaleMarker, .start_time = 3};
  EXPECT_TRUE(Must(Imported(Exported(store.contents, WriteArrowStream))) == store.contents);
}

TEST(ArrowIpc, RefusesOrReadsDamagedInputButNeverCrashes) {
  storage::ModelStore store;
  store[R"(m{job="api"})"].samples = {{1, storage::FloatSample(1)},
                                      {2, storage::HistogramSample(HistogramOf({1}))}};
  std::mt19937_64 random(1);
  for (const storage::ExportWriter write : {WriteArrowStream, WriteArrowFile}) {
    const std::string whole = Exported(store.contents, write);
    size_t refused = 0;
    for (int round = 0; round < 600; ++round) {
      std::string damaged = whole;
      damaged[random() % whole.size()] ^= static_cast<char>(1 << random() % 8);
      const absl::Status status = Imported(damaged).status();
      ASSERT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << status;
      refused += size_t{!status.ok()};
    }
    EXPECT_GT(refused, 100U);
    EXPECT_THAT(Imported(whole.substr(0, whole.size() - 20)),
                FailsWith(absl::StatusCode::kInvalidArgument, "not valid Arrow IPC"));
  }
  const std::string stream = Exported(store.contents, WriteArrowStream);
  EXPECT_THAT(Imported(stream + stream),
              FailsWith(absl::StatusCode::kInvalidArgument, "data after the end"));
}

TEST(ArrowDirectory, AnswersConcurrentReadsLikeAStoreThatHadImportedItFirst) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    std::mt19937_64 random(seed);
    const io::TempDir dir;
    storage::ModelStore expected;
    for (const storage::ExportWriter write : {WriteArrowFile, WriteArrowStream}) {
      const storage::StoreContents contents = RandomSamples(random, 6);
      std::ofstream(Cat(dir.path(), write == WriteArrowFile ? "/a.arrow" : "/b.arrows"))
          << Exported(contents, write);
      expected.Write(contents);
    }
    std::ofstream(Cat(dir.path(), "/notes.txt")) << "not Arrow";
    storage::StoreContents written = RandomSamples(random, 6);
    Histogram reset = HistogramOf({2});
    reset.reset_hint = ResetHint::kReset;
    written[LabelsOf("reset")].samples = {{1, storage::HistogramSample(HistogramOf({1}))},
                                          {2, storage::HistogramSample(reset)}};
    const storage::ModelStore stored(storage::WithDerivedHints(written));
    expected.Write(written);

    const auto directory = Must(ArrowDirectory::Open(dir.path()));
    const auto source = directory->Beside(stored);
    const Labels& some = expected.contents.begin()->first;
    const LabelView label = some.view().back();
    const Selector selector = {Must(Matcher::Create(MatchType::kEqual, label.name, label.value))};
    const auto check = [&](const Selector& matchers, TimeRange range) {
      EXPECT_EQ(Must(storage::ReadContents(*source, matchers, range)),
                storage::WithDerivedHints(Must(storage::ReadContents(expected, matchers, range))))
          << "seed " << seed;
    };
    const std::jthread other([&] { check({}, {}); });
    check(selector, {-200, 300});
  }
}

TEST(ArrowDirectory, FailsAReadWhoseFileIsCutOrOverwrittenUnderIt) {
  storage::ModelStore store;
  for (Timestamp time = 0; time < 3000; ++time) {
    store["floats"].samples[time] = storage::FloatSample(time);
    store["histograms"].samples[time] = storage::HistogramSample(HistogramOf({1, 2}));
  }
  const std::string whole = Exported(store.contents, WriteArrowFile);
  const storage::ModelStore nothing;
  for (const std::string& changed : {std::string(), std::string(whole.size() + 1, '\x7f')}) {
    for (const size_t series : {0, 1}) {
      const io::TempDir dir;
      const std::string path = Cat(dir.path(), "/m.arrow");
      std::ofstream(path) << whole;
      const auto directory = Must(ArrowDirectory::Open(dir.path()));
      const auto source = directory->Beside(nothing);
      const auto list = Must(source->Select({}, {}, {}));
      const auto iter = list->NewIterator();
      ASSERT_OK(iter->Seek(series));
      ASSERT_FALSE(Must(iter->Next()).empty());
      std::ofstream(path) << changed;
      EXPECT_THAT(iter->Next(), FailsWith(absl::StatusCode::kDataLoss, "m.arrow has been rewr"));
    }
  }
}

TEST(ArrowDirectory, FailsTheFirstReadOfAFileThatWasCutSinceTheStart) {
  storage::ModelStore store;
  for (Timestamp time = 0; time < 3000; ++time)
    store["m"].samples[time] = storage::FloatSample(time);
  const io::TempDir dir;
  const std::string path = Cat(dir.path(), "/m.arrow");
  std::ofstream(path) << Exported(store.contents, WriteArrowFile);
  const auto directory = Must(ArrowDirectory::Open(dir.path()));
  std::ofstream(path) << "";
  EXPECT_THAT(storage::ReadContents(*directory->Beside(store)),
              FailsWith(absl::StatusCode::kDataLoss, "m.arrow has been rewritten"));
}

}  // namespace
}  // namespace millrace::arrow
