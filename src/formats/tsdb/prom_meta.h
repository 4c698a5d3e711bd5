#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/status.h"
#include "model/time.h"

namespace millrace::formats {

using LabelMap = std::map<std::string, std::string, std::less<>>;

// What Millrace uses of a block's meta.json.
struct PromBlockMeta {
  std::string ulid;
  TimeRange range = TimeRange::Empty();  // The file's maxTime is one past this.
  uint64_t series = 0;
  uint64_t chunks = 0;
  uint64_t samples = 0;
  // These are read and never written.
  bool deletable = false;
  bool is_beside_head = false;  // Of late samples or stale series: the head keeps its range too.
  LabelMap external_labels;     // Thanos's.
  int64_t resolution_ms = 0;    // Thanos's: zero unless the block is downsampled.
};

// Returns DataLoss with the cause, or FailedPrecondition for an unknown version.
absl::StatusOr<PromBlockMeta> ParsePromBlockMeta(std::string_view json);

// For a block that no compaction has made. `meta.range` ends before kMaxTime.
std::string FormatPromBlockMeta(const PromBlockMeta& meta);

// 48 bits of time and 80 random ones, in 26 letters and digits.
std::string NewUlid(int64_t now_ms);
bool IsUlid(std::string_view text);

}  // namespace millrace::formats
