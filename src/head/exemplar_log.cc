#include "head/exemplar_log.h"

#include <algorithm>

#include "model/serialization.h"

// A record is two varints, the position of the series' record before it and the bytes of all the
// series' exemplars up to here. Then come the time, the value and the packed labels.

namespace millrace::head {
namespace {

// The size of an Exemplar in memory, relative to its serialized form.
constexpr size_t kExemplarExpansion = 8;

struct ExemplarRecord {
  explicit ExemplarRecord(const char* at)
      : older(LoadTrustedVarint(at)), series_bytes(LoadTrustedVarint(at)), exemplar(at) {}

  ExemplarLog::Position older;
  size_t series_bytes;
  const char* exemplar;
};

}  // namespace

void ExemplarLog::Add(SeriesId series, Timestamp time, FloatBits value,
                      std::string_view packed_labels) {
  const Position older = newest(series);
  const size_t size = sizeof(time) + sizeof(value) + packed_labels.size();
  const size_t series_bytes =
      size + (older == kNone ? 0 : ExemplarRecord(&records_[older - 1]).series_bytes);
  const size_t offset = records_.Extend(VarintSize(older) + VarintSize(series_bytes) + size);
  char* const exemplar = StoreVarint(StoreVarint(&records_[offset], older), series_bytes);
  packed_labels.copy(Store(Store(exemplar, time), value), packed_labels.size());
  newest_.GrowTo(size_t{series} + 1);
  newest_[series] = offset + 1;
  if (series_bytes > largest_series_bytes_) largest_series_bytes_ = series_bytes;
}

absl::Status ExemplarLog::Read(Position newest, Position end, TimeRange range,
                               MemoryReservation& reservation, std::vector<Exemplar>& out) const {
  while (newest > end) newest = ExemplarRecord(&records_[newest - 1]).older;
  if (newest == kNone) return absl::OkStatus();
  MR_TRY(
      reservation.GrowTo(kExemplarExpansion * ExemplarRecord(&records_[newest - 1]).series_bytes));
  std::vector<LabelView> labels;
  for (Position at = newest; at != kNone;) {
    const ExemplarRecord record(&records_[at - 1]);
    at = record.older;
    ByteReader in({record.exemplar, &records_[end]});
    const auto time = in.Fixed<Timestamp>();
    const auto value = in.Fixed<FloatBits>();
    if (!range.Contains(time)) continue;
    UnpackLabels(in, labels);
    out.push_back({time, value, Labels(labels)});
  }
  std::ranges::sort(out);
  out.erase(std::unique(out.begin(), out.end()), out.end());
  return absl::OkStatus();
}

size_t ExemplarLog::bytes() const {
  return records_.bytes() + newest_.bytes() + kExemplarExpansion * largest_series_bytes_;
}

}  // namespace millrace::head
