#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/matcher.h"
#include "model/time.h"

namespace millrace::thanos {

enum class StoreMethod { kSeries, kLabelNames, kLabelValues };

// A request of the service thanos.Store.
struct StoreRequest {
  TimeRange range = {0, 0};
  Selector selector;
  std::vector<std::string> replica_labels;  // To be left out of the answer.
  size_t limit = SIZE_MAX;
  // Query has said that it asks a node that is not resyncing, too. See ThanosNode.
  bool asks_synced_node = false;

  std::string label;  // LabelValues only.

  bool skip_chunks = false;  // Series only, as is the next.
  size_t batch_size = 1;
};

// Returns InvalidArgument with the cause, or OutOfRange past a limit.
absl::StatusOr<StoreRequest> DecodeStoreRequest(StoreMethod method, std::string_view message);

}  // namespace millrace::thanos
