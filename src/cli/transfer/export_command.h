#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/exit_code.h"
#include "http/client/client.h"
#include "model/time.h"

namespace millrace::cli {

struct ExportCommand {
  http::ClientOptions client;
  std::vector<std::string> selectors;  // None means every series.
  std::string start;
  std::string end;
  std::string format;  // Empty: by the output's extension.
  std::string output = "-";
  bool lossy = false;
  bool dedup = false;
  std::vector<std::string> dropped_labels;  // Each NAME or NAME=VALUE.
  // For Prometheus blocks. The default is one of the durations that Prometheus compacts to.
  int64_t block_duration_ms = 18 * kHourMs;
  bool keep_start_times = false;
};

ExitCode RunExport(const ExportCommand& command);

}  // namespace millrace::cli
