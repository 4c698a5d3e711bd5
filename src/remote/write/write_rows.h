#pragma once

#include <string_view>
#include <vector>

#include "remote/proto/field_reader.h"
#include "remote/write/write_decoder.h"
#include "storage/write.h"

namespace millrace::remote {

absl::Status BrokenProtobuf(std::string_view message_name);

// Decodes the samples, histograms, exemplars and metadata that remote write 1.0 and 2.0 have in
// common. Valid ones go into the batch, and invalid ones into its rejections. An error means
// malformed protobuf, or too many rows.
class RowDecoder {
 public:
  RowDecoder(storage::WriteBatch& batch, WriteProtocol protocol, const WriteLimits& limits);

  // `series_start` is the start timestamp of a sample that has none of its own.
  absl::Status AddSample(uint32_t series, std::string_view message,
                         Timestamp series_start = kNoStartTime);
  // Takes samples in their shortest encoding from the start of a series' `fields`, and returns the
  // rest. It may leave any of them.
  std::string_view AddPlainSamples(uint32_t series, std::string_view fields);
  absl::Status AddHistogram(uint32_t series, std::string_view message,
                            Timestamp series_start = kNoStartTime);
  absl::Status AddExemplar(uint32_t series, Timestamp time, FloatBits value,
                           std::vector<LabelView>& labels);
  void AddMetadata(std::string_view family, uint64_t type, std::string_view help,
                   std::string_view unit);
  void Reject(uint32_t series, std::string_view cause);

  // An item that takes a byte or two in a request takes tens of bytes in memory, so their number is
  // limited.
  absl::Status CheckCount(size_t count, std::string_view of) const {
    return count <= max_items_ ? absl::OkStatus() : TooMany(of);
  }
  absl::Status CheckRowCount(size_t count) const {
    return count <= max_rows_ ? absl::OkStatus() : TooManyRows();
  }

 private:
  absl::Status CheckRoomForRow() const {
    return CheckRowCount(batch_.rows.size() + batch_.rows.exemplars.size() + 1);
  }
  absl::Status AddAnyHistogram(uint32_t series, std::string_view message, Timestamp series_start);
  absl::Status TooManyRows() const;
  absl::Status TooMany(std::string_view of) const;

  storage::WriteBatch& batch_;
  const bool has_start_times_;
  const LabelLimits limits_;
  const size_t max_rows_;
  const size_t max_items_;
  Histogram histogram_;
  // The float counts of the negative and the positive side, until the histogram's type is known.
  std::array<std::vector<HistogramCount>, 2> float_counts_;
};

}  // namespace millrace::remote
