#include "storage/dedup/replica_labels.h"

#include <algorithm>

namespace millrace::storage {
namespace {

// Empty unless `text` ends in a dash and digits.
std::string_view WithoutOrdinal(std::string_view text) {
  const size_t dash = text.find_last_not_of("0123456789");
  const bool has_ordinal = dash != std::string_view::npos && dash + 1 < text.size();
  return text.substr(0, has_ordinal && text[dash] == '-' ? dash : 0);
}

}  // namespace

std::vector<std::string> ReplicaLabelsOfFlag(std::span<const std::string> values) {
  std::vector<std::string> names(values.begin(), values.end());
  if (std::erase(names, "") == 0) {
    names.insert(names.end(), kDefaultReplicaLabels.begin(), kDefaultReplicaLabels.end());
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::string_view ShardOfReplica(std::string_view value) {
  const std::string_view stateful_set = WithoutOrdinal(value);
  return WithoutOrdinal(stateful_set).ends_with("-shard") ? stateful_set : std::string_view();
}

}  // namespace millrace::storage
