#pragma once

// What the commands read of the server's JSON.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "storage/transfer/sample_ages.h"

namespace millrace::cli {

struct ServerReply {
  struct Refused {
    std::string text;  // As in "line 3: cause".
    bool is_expired;
    std::string file;  // Set at the end of a group.
  };

  std::string error;  // Empty only if the reply says that all went well.
  // The remaining members are set only for an import.
  std::string store_id;    // Empty if the import did not begin.
  int64_t start_time = 0;  // Of the server.
  uint64_t stored = 0;
  uint64_t refused = 0;
  uint64_t expired = 0;  // How many of `refused` are outside the retention.
  uint64_t skipped = 0;
  uint64_t repeated = 0;
  bool has_only_rejections = false;  // Everything else was stored.
  std::vector<Refused> rejections;
  std::vector<std::string> warnings;
  std::vector<std::string> series;  // Some that a dry run found.
  uint64_t files = 0;               // In a group that has ended.
  // With report_ages, if the server has a retention. See ImportRetention for `held`.
  storage::SampleAges ages;
  std::optional<TimeRange> held;
};

// The status and the body's start, for a reply that is not the JSON that was expected.
std::string DescribeOtherReply(int status, const std::string& body);

// A body that is not the expected JSON, such as a proxy's error page, becomes `error`.
ServerReply ParseServerReply(int status, const std::string& body);

}  // namespace millrace::cli
