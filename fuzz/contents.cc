#include "fuzz/contents.h"

#include <snappy.h>

#include <sstream>

#include "base/text.h"
#include "formats/chunks/prom_frames.h"
#include "fuzz/require.h"
#include "model/serialization.h"
#include "remote/read/read_handler.h"

namespace millrace {
namespace {

class PieceSource final : public ByteSource {
 public:
  PieceSource(std::string_view bytes, size_t piece_bytes) : whole_(bytes), most_(piece_bytes) {}

  absl::StatusOr<size_t> Read(std::span<char> out) override {
    MR_CHECK(!out.empty());
    return whole_.Read(out.first(std::min(out.size(), most_)));
  }

 private:
  StringSource whole_;
  const size_t most_;
};

Histogram CheckedHistogram(std::string_view packed) {
  ByteReader in(packed);
  Histogram histogram;
  UnpackHistogram(in, histogram);
  MR_CHECK(in.ok() && in.empty());
  Histogram normal = histogram;
  Require(NormalizeHistogram(normal));
  MR_CHECK(normal == histogram);
  return histogram;
}

Labels CheckedExemplarLabels(std::string_view packed) {
  ByteReader in(packed);
  std::vector<LabelView> labels;
  UnpackLabels(in, labels);
  MR_CHECK(in.ok() && in.empty());
  RequireSortedLabels(labels);
  Require(Canonicalize(labels, {.max_labels = SIZE_MAX}));
  return Labels(labels);
}

// The labels of each series number that is in use, unless they break a rule.
absl::StatusOr<std::map<uint32_t, Labels>> AcceptedSeries(const storage::WriteBatch& batch) {
  std::set<uint32_t> used(batch.rows.series.begin(), batch.rows.series.end());
  for (const storage::SampleRows::ExemplarRow& exemplar : batch.rows.exemplars)
    used.insert(exemplar.series);
  std::map<uint32_t, Labels> accepted;
  std::map<std::pair<uint64_t, uint64_t>, Labels> by_key;
  std::vector<LabelView> labels;
  for (const uint32_t series : used) {
    MR_CHECK(series < batch.keys.size());
    const absl::Status read = batch.labels->ReadLabels(series, labels);
    if (absl::IsInvalidArgument(read)) return read;
    if (!Succeeded(read, {absl::StatusCode::kFailedPrecondition}) ||
        !Succeeded(CanonicalizeSeries(labels, {}), {kBadInput}))
      continue;
    const Labels& kept = accepted.emplace(series, labels).first->second;
    const Fingerprint key = batch.keys[series];
    MR_CHECK(by_key.try_emplace({key.low, key.high}, kept).first->second == kept);
  }
  return accepted;
}

std::string DescribeContents(const storage::StoreContents& contents) {
  std::ostringstream out;
  for (const auto& [labels, series] : contents)
    storage::PrintTo(series, &(out << FormatLabels(labels.view())));
  return out.str();
}

storage::StoreContents WithHistogramsAsSums(storage::StoreContents contents) {
  for (auto& [labels, series] : contents) {
    for (auto& [time, sample] : series.samples) {
      if (sample.histogram) sample.histogram = Histogram{.sum = sample.histogram->sum};
    }
  }
  return contents;
}

}  // namespace

storage::WriteResult CheckingAppender::Take(const storage::WriteBatch& batch) {
  constexpr size_t kMaxRows = 5000;
  const storage::SampleRows& rows = batch.rows;
  MR_CHECK(rows.times.size() == rows.size() && rows.values.size() == rows.size());
  MR_CHECK(rows.start_times.size() <= rows.size());
  if ((rows_ += rows.size()) > kMaxRows) return {.status = absl::OutOfRangeError("enough rows")};
  const auto accepted = AcceptedSeries(batch);
  if (!accepted.ok()) return {.status = accepted.status()};

  storage::WriteResult result;
  const storage::SampleRows::HistogramRow* histogram = rows.histograms.begin();
  for (size_t row = 0; row < rows.size(); ++row) {
    storage::ModelSample sample = {.value = rows.values[row], .start_time = rows.start_time(row)};
    if (histogram != rows.histograms.end() && histogram->row == row)
      sample.histogram = CheckedHistogram(rows.at((histogram++)->packed));
    const auto series = accepted->find(rows.series[row]);
    if (series == accepted->end()) continue;
    ++(sample.histogram ? result.histograms : result.floats);
    store.contents[series->second].samples[rows.times[row]] = std::move(sample);
  }
  MR_CHECK(histogram == rows.histograms.end());
  for (const storage::SampleRows::ExemplarRow& row : rows.exemplars) {
    Exemplar exemplar = {row.time, row.value, CheckedExemplarLabels(rows.at(row.packed_labels))};
    const auto series = accepted->find(row.series);
    if (series == accepted->end()) continue;
    ++result.exemplars;
    store.contents[series->second].exemplars.insert(std::move(exemplar));
  }
  for (const MetadataView& entry : batch.metadata) {
    MR_CHECK(entry.type <= MetricType::kStateSet);
    MR_CHECK(IsValidUtf8(entry.family) && IsValidUtf8(entry.help) && IsValidUtf8(entry.unit));
    store.metadata.insert(
        {std::string(entry.family), entry.type, std::string(entry.help), std::string(entry.unit)});
  }
  return result;
}

ImportOutcome RunImport(storage::ImportReader reader, std::string_view bytes,
                        const storage::ImportOptions& options, size_t piece_bytes) {
  CheckingAppender sink;
  storage::Importer importer(sink, {.batch_rows = 16});
  PieceSource in(bytes, piece_bytes);
  absl::Status status = reader(in, options, importer);
  status.Update(importer.Finish());
  Succeeded(status, {kBadInput, kOverLimit});
  for (const storage::ImportReport::Problem& problem : importer.report().problems)
    Succeeded(absl::InvalidArgumentError(problem.message), {kBadInput});
  return {status, importer.report(), std::move(sink.store)};
}

absl::StatusOr<std::string> RunExport(storage::ExportWriter writer,
                                      const storage::ModelStore& store) {
  const std::unique_ptr<storage::SeriesSet> series = Require(store.Select({}, {}, {}));
  const std::vector<MetricMetadata> metadata = Require(store.ReadMetadata({}));
  StringSink out;
  MR_TRY(writer({*series, metadata}, out));
  return out.bytes();
}

void RequireRoundTrip(const storage::ModelStore& store, storage::ExportWriter writer,
                      storage::ImportReader reader, const storage::ImportOptions& options) {
  if (store.contents.empty()) return;
  const absl::StatusOr<std::string> exported = RunExport(writer, store);
  if (!Succeeded(exported.status(), {kBadInput})) return;
  const ImportOutcome again = RunImport(reader, *exported, options);
  Require(Annotate(again.status, "the import of an export"));
  if (!again.report.problems.empty())
    ReportFinding(Cat("the import of an export refuses: ", again.report.problems[0].message));
  RequireSame("the import of an export", OnlySamples(again.store.contents),
              OnlySamples(store.contents));
}

void RequireChunkRoundTrip(const storage::ModelStore& store) {
  if (store.contents.empty()) return;
  const storage::ModelStore derived(storage::WithDerivedHints(store.contents));
  const ImportOutcome again = RunImport(formats::ImportPromFrames,
                                        Require(RunExport(formats::ExportPromFrames, derived)), {});
  Require(again.status);
  if (!again.report.problems.empty())
    ReportFinding(Cat("the import of chunks refuses: ", again.report.problems[0].message));
  RequireSame("the import of chunks", WithHistogramsAsSums(again.store.contents),
              WithHistogramsAsSums(OnlySamples(store.contents)));
}

void RequireAnswerable(const storage::StoreContents& contents) {
  const storage::ModelStore store(storage::WithDerivedHints(contents));
  InlineExecutor helpers;
  for (const remote::ReadForm form :
       {remote::ReadForm::kSamples, remote::ReadForm::kStreamedChunks}) {
    StringSink reply;
    Require(remote::AnswerRead(store, {{remote::ReadQuery()}, form}, {}, {}, helpers,
                               [&](std::string_view bytes) { return reply.Write(bytes); }));
    if (form != remote::ReadForm::kSamples) continue;
    MR_CHECK(snappy::IsValidCompressedBuffer(reply.bytes().data(), reply.bytes().size()));
  }
}

void RequireSame(std::string_view what, const storage::StoreContents& got,
                 const storage::StoreContents& expected) {
  if (got == expected) return;
  ReportFinding(
      Cat(what, " gives\n", DescribeContents(got), "\nin place of\n", DescribeContents(expected)));
}

void RequireSortedLabels(LabelsView labels) {
  std::string_view before;
  for (const LabelView& label : labels) {
    if (label.name <= std::exchange(before, label.name) || label.value.empty())
      ReportFinding(Cat("labels are not canonical: ", FormatLabels(labels)));
  }
}

storage::StoreContents OnlySamples(storage::StoreContents contents) {
  std::erase_if(contents, [](const auto& entry) { return entry.second.samples.empty(); });
  for (auto& [labels, series] : contents) series.exemplars.clear();
  return contents;
}

storage::ModelStore SeedStore(uint64_t seed, size_t series, size_t max_samples) {
  std::mt19937_64 random(seed);
  storage::ModelStore store(storage::RandomContents(random, series, {0, 10 * kMinuteMs}));
  for (auto& [labels, one] : store.contents) {
    while (one.samples.size() > max_samples) one.samples.erase(one.samples.begin());
  }
  if (seed % 2 == 0) store.metadata.insert({"m0", MetricType::kGauge, "Help.", "seconds"});
  return store;
}

}  // namespace millrace
