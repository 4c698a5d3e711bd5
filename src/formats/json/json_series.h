#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "base/status.h"
#include "model/labels.h"
#include "model/time.h"
#include "model/value.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

// What one object of a JsonSplitter holds. It is a series, in one of three forms:
//
//   {"metric": {...}, "values": [1, null], "timestamps": [1000, 2000]}   VictoriaMetrics's export
//   {"metric": {...}, "values": [[1, "1"], [2, "NaN"]]}                  a matrix
//   {"metric": {...}, "value": [1, "1"]}                                 a vector
//
// or else a query's reply without its results. VictoriaMetrics's null is a stale marker.
struct JsonSeries {
  std::vector<LabelView> labels;  // In the order written.
  Buffer<Timestamp> times;
  Buffer<FloatBits> values;
  size_t histograms = 0;  // A reply gives their bounds but no schema, so they are only counted.

  bool is_reply = false;
  std::string reply_error;  // Why the reply has no series to give.
  std::vector<std::string> reply_warnings;
};

class JsonSeriesParser {
 public:
  // Without `unit`, the size of a time shows its unit. A time before 1973 has that of its form.
  explicit JsonSeriesParser(std::optional<storage::EpochUnit> unit);
  ~JsonSeriesParser();

  // `object` is a JsonSplitter's, with its padding. The labels are valid until the next call.
  // InvalidArgument gives the cause. FailedPrecondition is a time of another unit than earlier
  // ones.
  absl::Status Parse(std::string_view object, JsonSeries& out);

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

}  // namespace millrace::formats
