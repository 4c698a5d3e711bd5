#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "base/memory_budget.h"
#include "base/metrics.h"
#include "model/time.h"

namespace millrace::peers {

// The folder of a data directory that holds all state of this library.
inline constexpr std::string_view kPeersDir = "peers";

// Nodes whose clocks differ by more exchange nothing.
inline constexpr int64_t kMaxClockSkewMs = 30 * kSecondMs;

// A fault that the simulation plants, to show that it would notice.
enum class PlantedFault : uint8_t {
  kNone,
  kOlderWriteWins,
  kDeleteSparesNothing,
  kRepairIgnoresDeletes,
  kStaleDigestsAfterStart,
  kSelectorsErasedEarly,
  kRevisitsUnnoticed,
};

struct PeerOptions {
  std::string group = "default";         // --peer.group
  int64_t interval_ms = 15 * kSecondMs;  // --peer.interval
  // How long a running node may repair a gap before it stops being ready.
  int64_t patience_ms = kSecondMs;
  // After so much real time, a long repair makes way for the other peers, and for their deletes.
  // Digests get half of it.
  int64_t turn_ms = 20 * kSecondMs;

  size_t page_samples = 1 << 20;   // About the most that one reply holds.
  size_t recent_series = 1 << 20;  // Slots of RecentSamples.
  MemoryBudget* memory = nullptr;  // For reads. Null has no limit.
  MetricRegistry* metrics = nullptr;
  uint64_t seed = 0;  // Of the ids of this process and of its deletes. No two starts may share it.

  // Says whether the node must refuse reads. The first call comes from Node::Open().
  std::function<void(bool has_gap)> on_gap = [](bool) {};
  // These two say that Node::Repair() or Node::Maintain() has work. They must not block.
  std::function<void()> on_repair_due = [] {};
  std::function<void()> on_flush_due = [] {};

  PlantedFault fault = PlantedFault::kNone;
};

}  // namespace millrace::peers
