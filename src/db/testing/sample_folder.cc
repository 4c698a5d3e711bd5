#include "db/testing/sample_folder.h"

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "io/files.h"

namespace millrace::db {
namespace {

constexpr int64_t kScrapeMs = 15 * kSecondMs;
// The first scrapes fall before the start of a partition, and the others after it.
constexpr Timestamp kFirstScrape = TestDb::kStart - 8 * kScrapeMs;

// The stale marker, a NaN with a payload, -0, the least subnormal, both infinities, and pi.
constexpr FloatBits kSampleBits[] = {0x7ff0000000000002, 0xfff8000000000123, 0x8000000000000000, 1,
                                     0x7ff0000000000000, 0xfff0000000000000, 0x400921fb54442d18};

Histogram CustomBucketHistogram(uint64_t count) {
  Histogram histogram = HistogramOf({count, 2, 1});
  histogram.schema = kCustomBucketsSchema;
  histogram.zero_threshold = 0;
  histogram.custom_bounds = {ToBits(0.1), ToBits(2.5)};
  return histogram;
}

Histogram TwoSidedGaugeHistogram(uint64_t count) {
  Histogram histogram = HistogramOf({count, 3}, -2);
  histogram.negative = histogram.positive;
  histogram.zero_count = 1;
  histogram.count = 2 * (count + 3) + 1;
  histogram.reset_hint = ResetHint::kGauge;
  return AsFloatHistogram(histogram);
}

// Scrapes `first` to `last`. `pass` makes the values differ from an earlier write's.
storage::ModelStore Scrapes(int first, int last, int pass) {
  storage::ModelStore store;
  for (int scrape = first; scrape <= last; ++scrape) {
    const Timestamp time = kFirstScrape + scrape * kScrapeMs + scrape % 3;
    const uint64_t n = scrape + 100 * pass;
    store[R"(up{job="api"})"].samples[time] = storage::FloatSample(1);
    store[R"(requests_total{job="api"})"].samples[time] = {
        ToBits(static_cast<double>(n * n)), {}, kFirstScrape - 1};
    store[R"(celsius{city="Zürich"})"].samples[time] =
        storage::FloatSample(static_cast<double>(n) / 10);
    store["awkward"].samples[time] = {kSampleBits[n % std::size(kSampleBits)]};
    store["latency"].samples[time] = storage::HistogramSample(HistogramOf({n, 0, n / 2}));
    store["sizes"].samples[time] = storage::HistogramSample(CustomBucketHistogram(n));
    store["changes_type"].samples[time] = scrape % 4 < 2
                                              ? storage::FloatSample(-1)
                                              : storage::HistogramSample(TwoSidedGaugeHistogram(n));
    if (scrape % 5 == 0)
      store["latency"].exemplars.insert({time, ToBits(0.25), LabelsOf(R"({trace_id="abc"})")});
  }
  store.metadata = {{"latency", MetricType::kHistogram, Cat("Help ", pass), "seconds"}};
  return store;
}

// The last goes to the WAL, after the deletion; each of the others is flushed.
std::vector<storage::ModelStore> SampleWrites() {
  return {Scrapes(0, 15, 0), Scrapes(3, 4, 1), Scrapes(14, 17, 2)};
}

storage::DeletePredicate SampleDeletion() {
  return {.any_of = {SelectorOf(R"({job=~"a.+"})"), SelectorOf("latency")},
          .range = {kFirstScrape + 10 * kScrapeMs, kMaxTime}};
}

}  // namespace

absl::Status WriteSampleFolder(TestDb& db) {
  db.options.disk_reserve_bytes = 0;
  db.options.wal.first_segment_bytes = 24 << 10;
  MR_TRY(db.Open());
  const std::vector<storage::ModelStore> writes = SampleWrites();
  for (const storage::ModelStore& write : writes) {
    const bool is_last = &write == &writes.back();
    if (is_last) MR_TRY(db->Delete(SampleDeletion().any_of, SampleDeletion().range));
    MR_TRY(
        WriteAndWait(*db, write.contents, {write.metadata.begin(), write.metadata.end()}).status);
    if (!is_last) MR_TRY(db->Flush());
  }
  db.Close();
  return absl::OkStatus();
}

storage::ModelStore SampleFolderContents() {
  storage::ModelStore all;
  const std::vector<storage::ModelStore> writes = SampleWrites();
  for (const storage::ModelStore& write : writes) {
    if (&write == &writes.back()) all.Delete(SampleDeletion());
    all.Write(write.contents);
    all.metadata.insert(write.metadata.begin(), write.metadata.end());
  }
  all.contents = storage::WithDerivedHints(std::move(all.contents));
  return all;
}

void CopyFolder(io::FileSystem& from_fs, const std::string& from, io::FileSystem& to_fs,
                const std::string& to) {
  ASSERT_OK(io::MakeDirs(to_fs, to));
  for (const io::DirEntry& entry : Must(from_fs.List(from))) {
    const std::string path = io::JoinPath(from, entry.name);
    if (entry.is_dir) {
      CopyFolder(from_fs, path, to_fs, io::JoinPath(to, entry.name));
    } else {
      ASSERT_OK(io::ReplaceFile(to_fs, to, entry.name, Must(io::ReadFile(from_fs, path))));
    }
  }
}

}  // namespace millrace::db
