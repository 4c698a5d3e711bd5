#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::storage {

// The Prometheus Operator's label, and the one that Cortex and Mimir expect.
inline constexpr auto kDefaultReplicaLabels =
    std::to_array<std::string_view>({"prometheus_replica", "__replica__"});

// The labels to join on, for the values of --query.replica-label: those values, and the default
// labels unless one value is empty.
std::vector<std::string> ReplicaLabelsOfFlag(std::span<const std::string> values);

// The part of a replica label's value that a joined series keeps. It is usually empty.
//
// The Prometheus Operator's value is the pod's name: prometheus-NAME-M for replica M of the first
// shard, and prometheus-NAME-shard-N-M in the others. No other label tells shards apart, and they
// are not copies: each records its own part of a sum. So a later shard keeps
// prometheus-NAME-shard-N.
std::string_view ShardOfReplica(std::string_view value);

}  // namespace millrace::storage
