#pragma once

// What became of the writes of this process, by any protocol: the counters at /metrics, and the
// latest refusals. Thread-safe. A batch that is stored whole costs a few atomic adds.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "storage/write.h"

namespace millrace::storage {

enum class IngestProtocol : uint8_t { kRemoteWrite, kImport, kGrpc };

struct WriteClient {
  IngestProtocol channel;
  std::string_view client;  // Its address, with or without a port.
};

// Records the result of each batch before it passes that on. It may end before its writes do, but
// the text of the sender's address may not.
class RecordingAppender final : public Appender {
 public:
  RecordingAppender(Appender& sink, WriteClient sender) : sink_(sink), sender_(sender) {}

  void Write(WriteBatch& batch, Done done) override;

 private:
  Appender& sink_;
  const WriteClient sender_;
};

// These two are for what never reached a sink. The code of `why` gives the cause.
void RecordFailedWrite(const WriteClient& sender, const absl::Status& why);
void RecordRejections(const WriteClient& sender, const Rejections& rejections);

// For whichever step had no room, beside the record of the request's failure.
void CountWriteRefusedForMemory();

struct WriteTotals {
  uint64_t samples = 0;  // Stored.
  uint64_t late_samples = 0;
  uint64_t rejections = 0;  // Of samples, series and whole requests.
};

WriteTotals TotalWrites();

// The refusals of one cause that one client met.
struct RejectionEntry {
  std::string_view protocol;
  std::string client;
  std::string_view cause;
  bool whole_request = false;
  uint64_t count = 0;
  Timestamp first_time = 0;
  Timestamp time = 0;
  std::string message;  // The newest.
};

// Newest first.
std::vector<RejectionEntry> LatestRejections();

}  // namespace millrace::storage
