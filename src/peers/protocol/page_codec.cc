#include "peers/protocol/page_codec.h"

#include <zstd.h>

#include "codec/column/column.h"
#include "model/serialization.h"

namespace millrace::peers {
namespace {

constexpr uint64_t kMaxPageContents = 1 << 30;
// A few bytes of columns can stand for thousands of samples.
constexpr size_t kMaxDecodedSamples = 2 * kMaxPageSamples;

// A live sample's time of writing is sent as 0, so that the column is constant.
int64_t WrittenField(Timestamp time, Timestamp written) { return written == time ? 0 : written; }
Timestamp WrittenOf(Timestamp time, int64_t field) { return field == 0 ? time : field; }

void PutSampleRun(std::span<const WrittenSample> run, ByteBuffer& out) {
  codec::ColumnArray<int64_t> numbers;
  const auto put = [&](auto field_of) {
    std::ranges::transform(run, numbers.begin(), field_of);
    codec::PutIntegerColumn({numbers.data(), run.size()}, out);
  };
  put([](const WrittenSample& one) { return one.time; });
  put([](const WrittenSample& one) { return WrittenField(one.time, one.written); });
  put([](const WrittenSample& one) { return one.start; });
  put([](const WrittenSample& one) { return std::ssize(one.histogram); });
  codec::ColumnArray<FloatBits> values;
  std::ranges::transform(run, values.begin(), &WrittenSample::value);
  codec::PutFloatColumn({values.data(), run.size()}, out);
  for (const WrittenSample& sample : run) out.append(sample.histogram);
}

// Only the one form that PackHistogram() gives, since samples are compared by their bytes.
bool IsStorableHistogram(std::string_view packed) {
  ByteReader in(packed);
  Histogram histogram;
  UnpackHistogram(in, histogram);
  if (!in.ok() || !NormalizeHistogram(histogram).ok()) return false;
  ByteBuffer again;
  PackHistogram(histogram, again);
  return again.view() == packed;
}

void ReadSampleRun(ByteReader& in, std::span<WrittenSample> run) {
  codec::ColumnArray<int64_t> numbers;
  const auto read = [&](auto set) {
    codec::ReadIntegerColumn(in, {numbers.data(), run.size()});
    for (size_t i = 0; i < run.size() && in.ok(); ++i) set(run[i], numbers[i]);
  };
  read([](WrittenSample& one, int64_t time) { one.time = time; });
  read([](WrittenSample& one, int64_t field) { one.written = WrittenOf(one.time, field); });
  read([](WrittenSample& one, int64_t start) { one.start = start; });
  codec::ReadIntegerColumn(in, {numbers.data(), run.size()});
  codec::ColumnArray<FloatBits> values;
  codec::ReadFloatColumn(in, {values.data(), run.size()});
  for (size_t i = 0; i < run.size() && in.ok(); ++i) {
    run[i].value = values[i];
    if (numbers[i] == 0) continue;
    run[i].histogram = in.Bytes(numbers[i]);
    if (values[i] != 0 || !IsStorableHistogram(run[i].histogram)) in.Fail();
  }
}

void PutSeriesData(const SeriesData& series, ByteBuffer& out) {
  PackLabels(series.labels.view(), out);
  PutFixed<uint8_t>(out, series.is_recorded);
  PutVarint(out, series.samples.size());
  for (std::span rest(series.samples); !rest.empty();) {
    const size_t count = std::min(rest.size(), codec::kMaxColumnValues);
    PutSampleRun(rest.first(count), out);
    rest = rest.subspan(count);
  }
  PutVarint(out, series.exemplars.size());
  for (const auto& [exemplar, written] : series.exemplars) {
    PutSigned(out, exemplar.time);
    PutSigned(out, WrittenField(exemplar.time, written));
    PutFixed(out, exemplar.value);
    PackLabels(exemplar.labels.view(), out);
  }
}

SeriesData ReadSeriesData(ByteReader& in, size_t& room) {
  std::vector<LabelView> labels;
  UnpackCanonicalLabels(in, labels);
  const bool is_recorded = in.Fixed<uint8_t>() != 0;
  const uint64_t count = in.Varint();
  if (count > room || LabelValue(labels, kMetricNameLabel).empty()) in.Fail();
  if (!in.ok()) return {};
  room -= count;
  SeriesData series = {Labels(labels)};
  series.is_recorded = is_recorded;
  while (series.samples.size() < count && in.ok()) {
    const size_t first = series.samples.size();
    series.samples.resize(std::min<size_t>(count, first + codec::kMaxColumnValues));
    ReadSampleRun(in, std::span(series.samples).subspan(first));
  }
  if (std::ranges::adjacent_find(series.samples, std::greater_equal(), &WrittenSample::time) !=
      series.samples.end())
    in.Fail();
  for (size_t left = in.Count(); left > 0 && in.ok(); --left) {
    const Timestamp time = in.Signed();
    const Timestamp written = WrittenOf(time, in.Signed());
    const auto value = in.Fixed<FloatBits>();
    UnpackCanonicalLabels(in, labels);
    Exemplar exemplar = {time, value, Labels(labels)};
    if (!series.exemplars.empty() && series.exemplars.back().exemplar >= exemplar) in.Fail();
    series.exemplars.push_back({std::move(exemplar), written});
  }
  return series;
}

}  // namespace

void PageWriter::Add(const SeriesData& series) { PutSeriesData(series, contents_); }

void PageWriter::PutInto(ByteBuffer& out) const {
  // A small page is not worth a compression context.
  const bool is_compressed = contents_.size() > 1024;
  PutFixed<uint8_t>(out, is_compressed);
  if (!is_compressed) return out.append(contents_.view());
  const size_t room = ZSTD_compressBound(contents_.size());
  const size_t size = ZSTD_compress(out.Room(room), room, contents_.data(), contents_.size(), 1);
  if (ZSTD_isError(size) != 0) throw std::bad_alloc();
  out.Extend(size);
}

void PutPage(const Page& page, ByteBuffer& out) {
  PageWriter writer;
  for (const SeriesData& series : page) writer.Add(series);
  writer.PutInto(out);
}

Page ReadPage(ByteReader& in) {
  const bool is_compressed = in.Fixed<uint8_t>() != 0;
  std::string_view contents = in.Bytes(in.remaining());
  ByteBuffer inflated;
  if (is_compressed) {
    // The values that stand for "unknown" and "error" are over the limit as well.
    const uint64_t size = ZSTD_getFrameContentSize(contents.data(), contents.size());
    inflated.resize(size <= kMaxPageContents ? size : 0);
    if (size > kMaxPageContents ||
        ZSTD_decompress(inflated.data(), size, contents.data(), contents.size()) != size) {
      in.Fail();
      return {};
    }
    contents = inflated.view();
  }
  Page page;
  size_t room = kMaxDecodedSamples;
  for (ByteReader series(contents); !series.empty();) {
    page.push_back(ReadSeriesData(series, room));
    const bool is_in_order = page.size() == 1 || page[page.size() - 2].labels < page.back().labels;
    if (series.ok() && is_in_order && !page.back().empty()) continue;
    in.Fail();
    return {};
  }
  return page;
}

}  // namespace millrace::peers
