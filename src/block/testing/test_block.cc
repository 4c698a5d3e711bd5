#include "block/testing/test_block.h"

#include <algorithm>
#include <vector>
#include "block/block_reader.h"
#include "io/files.h"
#include "storage/sample_cursor.h"

#include "base/text.h"

namespace millrace::block {
namespace {

absl::Status AddModelSamples(const storage::ModelSeries& series, size_t batch_size,
                             BlockWriter& writer) {
  for (auto next = series.samples.begin(); next != series.samples.end();) {
    std::vector<Timestamp> times;
    std::vector<Timestamp> starts;
    std::vector<FloatBits> values;
    std::vector<Histogram> histograms;
    const bool is_histogram = next->second.histogram.has_value();
    for (; next != series.samples.end() && times.size() < batch_size &&
           next->second.histogram.has_value() == is_histogram;
         ++next) {
      times.push_back(next->first);
      starts.push_back(next->second.start_time);
      is_histogram ? histograms.push_back(*next->second.histogram)
                   : values.push_back(next->second.value);
    }
    if (std::ranges::count(starts, kNoStartTime) == std::ssize(starts)) starts.clear();
    MR_TRY(writer.AddSamples({times, values, histograms, starts}));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<BlockStats> TestBlock::Write(const storage::ModelStore& model) {
  MR_ASSIGN(const auto writer, BlockWriter::Create(fs, kPath));
  for (const auto& [labels, series] : model.contents) {
    MR_TRY(writer->StartSeries(labels.view()));
    MR_TRY(AddModelSamples(series, model.max_batch_samples, *writer));
    MR_TRY(writer->AddExemplars(std::vector(series.exemplars.begin(), series.exemplars.end())));
  }
  return writer->Finish(std::vector(model.metadata.begin(), model.metadata.end()));
}

void TestBlock::SetBytes(std::string_view bytes) {
  fs.Remove(kPath).IgnoreError();
  ASSERT_OK(Must(fs.Create(kPath))->Write(0, bytes));
}

std::shared_ptr<const storage::Queryable> TestBlock::Open(size_t cache_bytes) {
  return OpenBlock(fs, kPath, NewBlockCache(cache_bytes));
}

absl::Status TestBlock::Verify() {
  return VerifyBlock(fs, kPath, [](uint64_t) {});
}

uint64_t TestBlock::BytesReadBy(std::string_view selector, TimeRange range) {
  const uint64_t before = fs.counters().bytes_read;
  EXPECT_FALSE(Must(storage::ReadContents(*Open(), SelectorOf(selector), range)).empty());
  return fs.counters().bytes_read - before;
}

void ExpectSameRead(const storage::Queryable& block, const storage::ModelStore& model,
                    const Selector& selector, TimeRange range) {
  EXPECT_TRUE(Must(storage::ReadContents(block, selector, range)) ==
              Must(storage::ReadContents(model, selector, range)))
      << "from " << range.min << " to " << range.max;
}

void AddScrapes(storage::ModelSeries& series, int64_t first, int64_t end, uint64_t target) {
  for (int64_t i = first; i < end; ++i) {
    const uint64_t late = ((i + (target << 32)) * 0x9e3779b97f4a7c15 >> 20) * (i + 77) % 251;
    series.samples[i * 15'000 + static_cast<int64_t>(late)] = storage::FloatSample(1);
  }
}

uint64_t TestBlock::BytesWithoutSummaries() {
  const BlockReader reader = Must(BlockReader::Open(
      std::make_shared<BlockLocation>(BlockLocation{fs, kPath, NewBlockCache(0), 0})));
  return Must(io::ReadFile(fs, kPath)).size() - reader.directory().summary_bytes;
}

absl::StatusOr<storage::StoreContents> ReadFolded(const storage::Queryable& block,
                                                  const storage::Folding& folding,
                                                  uint64_t& hidden) {
  const TimeRange span = {folding.first_end - folding.width_ms + 1, folding.last_end};
  MR_ASSIGN(const std::unique_ptr<storage::SeriesSet> set, block.Select({}, span, {}));
  const std::unique_ptr<storage::SeriesIterator> iter = set->NewIterator();
  storage::StoreContents contents;
  for (size_t index = 0; index < set->size(); ++index) {
    MR_TRY(iter->Seek(index));
    auto& samples = contents[Labels(iter->labels())].samples;
    const auto take = [&](const storage::SampleBatchView& shown, std::span<const uint64_t> counts) {
      for (size_t i = 0; i < shown.size(); ++i) {
        samples[shown.times[i]] = shown.values.empty()
                                      ? storage::HistogramSample(shown.histograms[i])
                                      : storage::ModelSample{.value = shown.values[i]};
      }
      for (const uint64_t count : counts) hidden += count;
      return absl::OkStatus();
    };
    storage::SampleCursor cursor;
    cursor.Reset(*iter);
    for (TimeRange rest = span; !rest.empty();) {
      MR_ASSIGN(const TimeRange left, iter->Fold(folding, rest, take));
      if (left.empty()) break;
      cursor.Focus(left);
      for (bool has_more = true; has_more;) {
        MR_ASSIGN(const storage::SampleBatchView batch, cursor.Next());
        MR_TRY(take(batch, {}));
        has_more = !batch.empty();
      }
      rest.min = left.max + 1;
    }
  }
  return contents;
}

storage::ModelStore ModelWithSummaries(int64_t hours) {
  storage::ModelStore model;
  for (int64_t minute = 1; minute <= hours * 60; ++minute) {
    const Timestamp time = minute * kMinuteMs;
    model["counter"].samples[time] = storage::FloatSample(static_cast<double>(minute % 400));
    model["gauge"].samples[time] = storage::FloatSample(static_cast<double>(minute % 7) / 10);
    model["histogram"].samples[time] =
        storage::HistogramSample(HistogramOf({static_cast<uint64_t>(minute), 3}));
  }
  model["gauge"].samples[90 * kMinuteMs] = {.value = kStaleMarker};
  return model;
}

storage::ModelStore ModelWithEverything() {
  storage::ModelStore model;
  for (const char* name : {"a", "b", "c", "d"}) AddScrapes(model[Cat(name, "{job=\"api\"}")], 0, 8);
  model["c{job=\"api\"}"].samples.erase(model["c{job=\"api\"}"].samples.begin());
  model["d{job=\"api\"}"].samples.erase(std::next(model["d{job=\"api\"}"].samples.begin()));
  model["mixed{job=\"db\"}"] = {
      {{kMinTime, {.value = kStaleMarker}},
       {1, {.histogram = HistogramOf({1, 2}), .start_time = -5}},
       {2, storage::HistogramSample(AsFloatHistogram(HistogramOf({3}, -1)))},
       {3, {.value = ToBits(0.25), .start_time = 2}},
       {4, {.value = ToBits(-0.0), .start_time = 3}},
       {kMaxTime, {.value = ToBits(1.5), .start_time = 4}}},
      {{2, ToBits(0.5), LabelsOf("{trace=\"abc\"}")}}};
  model["only_exemplars{job=\"api\"}"].exemplars = {{7, ToBits(1), {}}, {7, ToBits(2), {}}};
  model.metadata = {{"a", MetricType::kCounter, Cat("Help", std::string(99, '.')), "seconds"}};
  return model;
}

absl::Status ReadAllOf(const storage::Queryable& block, const storage::ModelStore& model) {
  MR_ASSIGN(const storage::StoreContents contents, storage::ReadContents(block));
  EXPECT_EQ(contents, model.contents);
  MR_ASSIGN(const auto list, block.Select(SelectorOf("{job=\"api\"}"), {}, {}));
  EXPECT_EQ(list->size(), 5);
  MR_ASSIGN(const auto metadata, block.ReadMetadata({}));
  EXPECT_THAT(metadata, testing::ElementsAreArray(model.metadata));
  return absl::OkStatus();
}

}  // namespace millrace::block
