#pragma once

// Converts between Arrow record batches and Prometheus series; docs/arrow.md has the column rules.
// Link the CMake target millrace::arrow. Bad input throws std::invalid_argument with the cause.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <millrace/arrow_c.h>

namespace millrace {

struct ArrowColumnNames {
  std::string metric;  // The name of the series that no `__name__` column names.
  std::string time;    // If empty, `timestamp` in any letter case, or `greptime_timestamp`.
  std::string value;   // If empty, `value` in any letter case, or `greptime_value`.
};

// The series that some record batches hold, sorted by labels. Immutable and cheap to copy; what it
// returns is valid as long as any copy lives.
class ArrowSeries {
 public:
  struct Label {
    std::string_view name;
    std::string_view value;
  };
  struct Series {
    std::span<const Label> labels;      // Sorted by name. No value is empty.
    std::span<const int64_t> times_ms;  // Rising: of rows with one time, the last wins.
    std::span<const double> values;
  };
  enum class ReplyForm { kSamples, kStreamedChunks };

  // Each batch is a struct array of `schema`. They are borrowed for the call, and not released.
  ArrowSeries(const ArrowSchema& schema, std::span<const ArrowArray> batches,
              const ArrowColumnNames& names = {});

  size_t size() const;
  Series operator[](size_t index) const;
  // The rows whose time or value was null.
  size_t skipped_rows() const;

  // The HTTP body that answers a remote read of one query with all of these series.
  std::string EncodeReadReply(ReplyForm form) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

// One metric's samples as a record batch. Releases what no consumer has moved out of it.
struct ArrowTable {
  ArrowTable() = default;
  ArrowTable(ArrowTable&& other) noexcept;
  ArrowTable& operator=(ArrowTable&& other) noexcept;
  ~ArrowTable();

  std::string metric;
  ArrowSchema schema = {};
  ArrowArray batch = {};
};

// Turns remote-write requests into tables. It reuses its buffers, so keep one for each thread.
class RemoteWriteConverter {
 public:
  enum class Protocol { kVersion1, kVersion2 };
  enum class Compression { kNone, kSnappy, kZstd };
  struct Result {
    std::vector<ArrowTable> tables;  // Sorted by metric. They borrow nothing.
    std::string refusals;            // What broke a write rule and was left out; else empty.
  };

  RemoteWriteConverter();
  ~RemoteWriteConverter();

  Result Convert(std::string_view body, Protocol protocol = Protocol::kVersion1,
                 Compression compression = Compression::kSnappy);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace
