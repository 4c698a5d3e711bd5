#pragma once

// The JSON with which an import is answered.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/json_object.h"
#include "http/server/route.h"
#include "storage/transfer/import_group.h"

namespace millrace::api {

struct ImportTarget {
  // These tell a client whether its earlier imports went to the same store, and the same run of it.
  std::string store_id;
  int64_t start_time = 0;
  storage::ImportRetention retention;
};

struct ImportOutcome {
  absl::Status read;    // Of parsing the body.
  absl::Status stored;  // Of writing the samples.
  storage::ImportReport report;
  std::string_view place;  // What the problems' places count.
  // At the end of a group: its files, which then give that.
  std::optional<std::span<const storage::ImportGroup::File>> files;
  std::optional<std::vector<std::string>> dry_run_series;  // Set in any dry run.
  std::optional<storage::SampleAges> ages;
};

http::Response ImportReply(const ImportOutcome& outcome, const ImportTarget& target);

// For an import that did not begin.
http::Response ImportRefusal(int status, std::string_view message);

}  // namespace millrace::api
