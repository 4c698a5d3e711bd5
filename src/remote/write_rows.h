#pragma once

#include <string_view>
#include <vector>

#include "remote/field_reader.h"
#include "remote/write_decoder.h"
#include "storage/write.h"

namespace millrace {

absl::Status BrokenProtobuf(std::string_view message_name);

// The parts of a request that remote write 1.0 and 2.0 share: it turns them into a batch's rows,
// or its refusals. An error means broken protobuf, or too many rows.
class RowDecoder {
 public:
  RowDecoder(WriteBatch& batch, WriteProtocol protocol, const WriteLimits& limits);

  absl::Status AddSample(uint32_t series, std::string_view message);
  absl::Status AddHistogram(uint32_t series, std::string_view message);
  absl::Status AddExemplar(uint32_t series, Timestamp time, FloatBits value,
                           std::vector<LabelView>& labels);
  void AddMetadata(std::string_view family, uint64_t type, std::string_view help,
                   std::string_view unit);
  void Refuse(uint32_t series, std::string_view cause);

 private:
  absl::Status CheckRoomForRow() const;

  WriteBatch& batch_;
  const bool has_start_times_;
  const LabelLimits limits_;
  const size_t max_rows_;
  Histogram histogram_;
  // The float counts of the negative and the positive side, until the histogram's type is known.
  std::array<std::vector<HistogramCount>, 2> float_counts_;
};

}  // namespace millrace
