#include "formats/tsdb/prom_wal_records.h"

#include "base/bytes.h"
#include "base/text.h"

namespace millrace::formats {
namespace {

// A record's first byte.
enum WalRecordType : uint8_t {
  kWalSeries = 1,
  kWalFloats,
  kWalTombstones,
  kWalExemplars,
  kWalMappedChunkMarkers,
  kWalMetadata,
  kWalHistograms,
  kWalFloatHistograms,
  kWalCustomHistograms,
  kWalCustomFloatHistograms,
  kWalFloatsWithStarts,
  kWalHistogramsWithStarts,
  kWalFloatHistogramsWithStarts,
};

uint64_t ReadBig64(ByteReader& in) { return __builtin_bswap64(in.Fixed<uint64_t>()); }

absl::Status EndOfWalRecord(const ByteReader& in, std::string_view contents) {
  return in.ok() ? absl::OkStatus()
                 : absl::DataLossError(Cat("a record of ", contents, " is broken"));
}

void ReadWalHistogram(ByteReader& in, Histogram& out) {
  const auto count = [&] { return out.is_float ? ReadBig64(in) : in.Varint(); };
  const auto hint = in.Fixed<uint8_t>();
  if (hint > static_cast<uint8_t>(ResetHint::kGauge)) return in.Fail();
  out.reset_hint = static_cast<ResetHint>(hint);
  out.schema = static_cast<int32_t>(in.Signed());
  out.zero_threshold = ReadBig64(in);
  out.zero_count = count();
  out.count = count();
  out.sum = ReadBig64(in);
  for (Buckets* side : {&out.positive, &out.negative}) {
    side->spans.resize(in.Count());
    for (BucketSpan& span : side->spans)
      span = {static_cast<int32_t>(in.Signed()), static_cast<uint32_t>(in.Varint())};
  }
  for (Buckets* side : {&out.positive, &out.negative}) {
    side->counts.resize(in.Count());
    uint64_t spanned = 0;
    for (const BucketSpan& span : side->spans) spanned += span.length;
    if (spanned != side->counts.size()) return in.Fail();
    HistogramCount before = 0;
    for (HistogramCount& bucket : side->counts)
      before = bucket = out.is_float ? ReadBig64(in) : before + in.Signed();
  }
  out.custom_bounds.resize(out.schema == kCustomBucketsSchema ? in.Count() : 0);
  for (FloatBits& bound : out.custom_bounds) bound = ReadBig64(in);
}

// Reads what stands before each value: the series and the times. Differences are signed varints,
// though Prometheus's document calls them unsigned.
class WalSampleHeads {
 public:
  WalSampleHeads(ByteReader& in, bool has_starts) : in_(in), has_starts_(has_starts) {}

  // `sample` holds the one before.
  void Next(WalSample& sample) {
    const bool is_first = std::exchange(is_first_, false);
    if (!has_starts_) {
      if (is_first) first_ = {ReadBig64(in_), static_cast<Timestamp>(ReadBig64(in_))};
      sample.ref = first_.ref + in_.Signed();
      sample.time = WrappingAdd(first_.time, in_.Signed());
    } else if (is_first) {
      sample = first_ = {static_cast<uint64_t>(in_.Signed()), in_.Signed(), in_.Signed()};
    } else {
      enum StartMarker : uint8_t { kNone, kAsBefore };
      sample.ref += in_.Signed();
      sample.time = WrappingAdd(first_.time, in_.Signed());
      if (const auto marker = in_.Fixed<uint8_t>(); marker != kAsBefore)
        sample.start = marker == kNone ? kNoStartTime : WrappingAdd(first_.start, in_.Signed());
    }
  }

 private:
  ByteReader& in_;
  const bool has_starts_;
  bool is_first_ = true;
  WalSample first_;
};

}  // namespace

absl::StatusOr<WalRecordKind> KindOfWalRecord(std::string_view record) {
  // Prometheus may log an empty record for a batch of only histograms with custom buckets.
  if (record.empty()) return WalRecordKind::kMarkers;
  const auto type = static_cast<uint8_t>(record[0]);
  if (type == kWalSeries) return WalRecordKind::kSeries;
  if (type == kWalTombstones) return WalRecordKind::kTombstones;
  if (type == kWalExemplars || type == kWalMetadata) return WalRecordKind::kExemplarsOrMetadata;
  if (type == kWalMappedChunkMarkers) return WalRecordKind::kMarkers;
  if (type > 0 && type <= kWalFloatHistogramsWithStarts) return WalRecordKind::kSamples;
  return absl::DataLossError(
      Cat("a record has the unknown type ", +type, "; import a snapshot of this Prometheus"));
}

absl::Status ReadWalSeries(std::string_view record,
                           absl::FunctionRef<void(uint64_t ref, std::string_view packed)> visit) {
  ByteReader in(record.substr(1));
  while (!in.empty()) {
    const uint64_t ref = ReadBig64(in);
    const std::string_view from = in.rest();
    for (size_t texts = 2 * in.Count(); texts > 0; --texts) in.String();
    if (in.ok()) visit(ref, from.substr(0, from.size() - in.remaining()));
  }
  return EndOfWalRecord(in, "series");
}

void UnpackWalLabels(std::string_view packed, std::vector<LabelView>& labels) {
  ByteReader in(packed);
  labels.resize(in.Count());
  for (LabelView& label : labels) label = {in.String(), in.String()};
}

absl::Status ReadWalTombstones(std::string_view record,
                               absl::FunctionRef<void(uint64_t ref, TimeRange deleted)> visit) {
  ByteReader in(record.substr(1));
  while (!in.empty()) {
    const uint64_t ref = ReadBig64(in);
    const TimeRange deleted = {in.Signed(), in.Signed()};
    if (in.ok()) visit(ref, deleted);
  }
  return EndOfWalRecord(in, "tombstones");
}

absl::Status ReadWalSamples(std::string_view record,
                            absl::FunctionRef<void(const WalSample&)> visit) {
  ByteReader in(record);
  const auto type = in.Fixed<uint8_t>();
  const bool has_starts = type >= kWalFloatsWithStarts;
  // Prometheus accepts a base that no sample follows.
  if (!has_starts && in.remaining() == 2 * sizeof(uint64_t)) return absl::OkStatus();
  Histogram histogram;
  histogram.is_float = type == kWalFloatHistograms || type == kWalCustomFloatHistograms ||
                       type == kWalFloatHistogramsWithStarts;
  WalSampleHeads heads(in, has_starts);
  for (WalSample sample; !in.empty();) {
    heads.Next(sample);
    if (type == kWalFloats || type == kWalFloatsWithStarts) {
      sample.value = ReadBig64(in);
    } else {
      ReadWalHistogram(in, histogram);
      sample.histogram = &histogram;
    }
    if (in.ok()) visit(sample);
  }
  return EndOfWalRecord(in, "samples");
}

}  // namespace millrace::formats
