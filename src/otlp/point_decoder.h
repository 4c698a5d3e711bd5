#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "otlp/series_table.h"
#include "remote/write/write_decoder.h"

namespace millrace::otlp {

// Apart from every storage::KeyDomain.
enum OtlpKeyDomain : uint32_t {
  kResourceKey = 0x4f544c00,
  kScopeKey,
  kMetricKey,
  kPointKey,
  kPartKey,
  kTargetInfoKey
};

// Turns data points into the series and rows of a batch. An invalid point becomes a rejection. An
// error means broken protobuf, or too many rows.
class PointDecoder {
 public:
  PointDecoder(storage::WriteBatch& batch, SeriesTable& table, const remote::WriteLimits& limits);

  // Takes the points in `data`, which belong to the table's last metric. `context` stands for all
  // that the resource, the scope and the settings add to their labels, and `metric` for its header.
  absl::Status Decode(std::string_view data, const Fingerprint& context, const Fingerprint& metric,
                      const Settings& settings);

  absl::Status CheckRoomFor(size_t rows) const {
    const size_t held = std::max(batch_.keys.size(), batch_.rows.size());
    return held + batch_.rows.exemplars.size() + rows <= max_rows_ ? absl::OkStatus()
                                                                   : TooManyRows();
  }
  size_t capacity_bytes() const;

 private:
  // What all kinds of points have.
  struct Point {
    std::string_view message;
    std::string_view attributes;
    uint64_t start_ns = 0;
    uint64_t time_ns = 0;
    bool has_no_value = false;
    bool has_exemplars = false;

    Timestamp time() const { return static_cast<Timestamp>(time_ns / 1'000'000); }
    Timestamp start() const { return static_cast<Timestamp>(start_ns / 1'000'000); }
  };

  template <MetricKind kKind, typename ReadOther>
  absl::Status ReadPoint(std::string_view message, Point& point, ReadOther read_other);
  absl::Status DecodeNumber(std::string_view message);
  absl::Status DecodeHistogram(std::string_view message, bool as_native);
  absl::Status DecodeExponentialHistogram(std::string_view message);
  absl::Status DecodeSummary(std::string_view message);

  Fingerprint KeyOf(const Point& point);
  uint32_t AddSeries(const Point& point, const Fingerprint& key, SeriesPart part, FloatBits bound);
  void AddPart(const Point& point, const Fingerprint& key, SeriesPart part, double value,
               FloatBits bound = 0);
  absl::Status AddClassicHistogram(const Point& point, uint64_t count, std::optional<double> sum);
  absl::Status AddNativeHistogram(const Point& point, uint32_t exemplar_tag);
  // `series_for` maps an exemplar's value to its series.
  absl::Status AddExemplars(const Point& point, uint32_t tag,
                            absl::FunctionRef<uint32_t(double)> series_for);
  // Whether the point has something to store. If it is invalid, that is recorded.
  bool Admit(Point& point);
  absl::Status Reject(const Point& point, std::string_view cause);
  void RejectFor(uint32_t series, std::string_view cause);
  absl::Status TooManyRows() const;

  storage::WriteBatch& batch_;
  SeriesTable& table_;
  const LabelLimits label_limits_;
  const size_t max_rows_;
  MetricHeader metric_;
  ByteBuffer keyed_;  // The two fingerprints of Decode(), and then a point's attributes.
  Histogram histogram_;
  std::vector<uint64_t> counts_;
  std::vector<FloatBits> bounds_;
  std::vector<LabelView> exemplar_labels_;
};

}  // namespace millrace::otlp
