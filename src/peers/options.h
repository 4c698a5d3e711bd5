#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>

#include "base/memory_budget.h"
#include "base/metrics.h"
#include "model/labels.h"
#include "model/time.h"

namespace millrace::peers {

// The folder of a data directory that holds all state of this library.
inline constexpr std::string_view kPeersDir = "peers";

// Nodes whose clocks differ by more exchange nothing.
inline constexpr int64_t kMaxClockSkewMs = 30 * kSecondMs;

// A sample that arrives so soon after its timestamp may be live: see store/write_times.h. It is
// above the delay of a healthy sender, and of a rule.
inline constexpr int64_t kLiveWindowMs = 45 * kSecondMs;

// A fault that the simulation plants, to show that it would notice.
enum class PlantedFault : uint8_t {
  kNone,
  kOlderWriteWins,
  kDeleteSparesNothing,
  kRepairIgnoresDeletes,
  kStaleDigestsAfterStart,
  kSelectorsErasedEarly,
  kRevisitsUnnoticed,
  kDeleteUnannounced,
  kDeletesLeftBehind,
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
  size_t recent_series = 1 << 28;  // The most slots of RecentSamples.
  // The manifest has the hashes of a confirmed delete if they are at most so many.
  size_t hashes_in_manifest = 64;
  uint64_t backfill_samples = 1 << 16;  // So many old samples in an interval are a backfill.
  MemoryBudget* memory = nullptr;       // For reads. Null has no limit.
  MetricRegistry* metrics = nullptr;
  uint64_t seed = 0;  // Of the ids of this process and of its deletes. No two starts may share it.

  // Says whether the node must refuse reads. The first call comes from Node::Open().
  std::function<void(bool has_gap)> on_gap = [](bool) {};
  // These two say that Node::Repair() or Node::Maintain() has work. They must not block.
  std::function<void()> on_repair_due = [] {};
  std::function<void()> on_flush_due = [] {};
  // Whether a recording rule of this node has written the series.
  std::function<bool(LabelsView)> is_recorded = [](LabelsView) { return false; };
  // Hears of each series that a repair has added to or changed, once that is visible. `times`
  // covers those samples, and `is_recorded` is the peer's answer. Writes at those times wait for
  // it.
  std::function<void(LabelsView, TimeRange times, bool is_recorded)> on_repaired_series =
      [](LabelsView, TimeRange, bool) {};
  // Lets the clock advance.
  std::function<void(int64_t ms)> pause = [](int64_t ms) {
    std::this_thread::sleep_for(std::chrono::milliseconds(ms));
  };

  PlantedFault fault = PlantedFault::kNone;
};

}  // namespace millrace::peers
