#pragma once

// Decodes an ExportMetricsServiceRequest into a WriteBatch, without translating a name.
//
// A series' key is a fingerprint of the bytes that decide its labels, in three steps:
//
//   context = (settings, resource, scope)
//   metric  = (name, unit, description, kind)
//   key     = (context, metric, the point's attributes)
//
// The appender asks the SeriesTable for the labels of keys that it does not know.

#include <cstdint>
#include <string_view>

#include <absl/container/flat_hash_set.h>

#include "otlp/point_decoder.h"

namespace millrace::otlp {

// For one thread. It reuses its buffers.
class RequestDecoder {
 public:
  // `lookback_ms` is that of queries, and spaces the samples of target_info.
  RequestDecoder(const remote::WriteLimits& limits, int64_t lookback_ms);

  // The batch borrows `request` and `settings`, and is valid until the next call. Broken protobuf
  // is InvalidArgument, and too many samples OutOfRange.
  //
  // Every request describes its metrics, and nearly always as before. So the batch has only the
  // metadata that this decoder has not given for `tenant` since ForgetMetadata().
  absl::StatusOr<storage::WriteBatch*> Decode(std::string_view request,
                                              const CurrentSettings::Version& settings,
                                              std::string_view tenant);
  void ForgetMetadata() { described_.clear(); }

  // The points of the last request that do not have all their samples in the batch.
  size_t CountMissingPoints() const;

  size_t capacity_bytes() const;

 private:
  absl::Status DecodeResource(std::string_view message);
  absl::Status DecodeScope(std::string_view message, std::string_view resource,
                           const Fingerprint& resource_key);
  absl::Status DecodeMetric(std::string_view message, const Fingerprint& context);
  absl::Status AddTargetInfo(std::string_view resource, const Fingerprint& resource_key,
                             size_t first_row);
  bool IsMetadataDue(const Fingerprint& metric);
  void AddMetadata(const MetricHeader& metric);

  const int64_t target_info_step_ms_;
  storage::WriteBatch batch_;
  SeriesTable table_;
  PointDecoder points_;
  const CurrentSettings::Version* settings_ = nullptr;
  ByteBuffer keyed_;
  TextStore metadata_texts_;
  absl::flat_hash_set<uint64_t> described_;
  uint64_t described_salt_ = 0;  // Stands for the tenant and the settings.
};

}  // namespace millrace::otlp
