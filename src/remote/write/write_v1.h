#pragma once

#include <string_view>
#include <vector>

#include "remote/write/write_rows.h"

namespace millrace::remote {

// Decodes remote write 1.0 (prometheus.WriteRequest). A series' labels are one run of bytes that
// repeats at every scrape, so that run is fingerprinted, and parsed only if the appender asks:
//
//   0a <size>   0a <size> label   0a <size> label   12 <size> sample
//   series      \------ fingerprinted as is -----/  decoded into a row
class WriteV1Decoder final : public storage::LabelSource {
 public:
  WriteV1Decoder(storage::WriteBatch& batch, const WriteLimits& limits)
      : batch_(batch), rows_(batch, WriteProtocol::kVersion1, limits) {}

  // Fills the empty batch, which borrows `request`. Broken protobuf is InvalidArgument.
  absl::Status Decode(std::string_view request);
  absl::Status ReadLabels(uint32_t series_number, std::vector<LabelView>& out) const override;

 private:
  std::string_view DecodePlainSeries(std::string_view request);
  absl::Status DecodeHistogramSeries(std::string_view& request);
  absl::Status DecodeAnySeries(std::string_view message);
  absl::Status DecodeExemplar(uint32_t series, std::string_view message);
  absl::Status DecodeMetadata(std::string_view message);

  storage::WriteBatch& batch_;
  RowDecoder rows_;
  Buffer<std::string_view> series_;  // Each holds at least the label fields of its message.
  ByteBuffer gathered_labels_;
  std::vector<LabelView> exemplar_labels_;
};

}  // namespace millrace::remote
