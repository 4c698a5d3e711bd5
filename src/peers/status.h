#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::peers {

enum class PeerState : uint8_t { kStarting, kInSync, kRepairing, kUnreachable, kRefused, kFailed };

// As the status route gives it.
std::string_view NameOfState(PeerState state);

// What a node has taken from one peer since its start.
struct Repaired {
  uint64_t samples = 0;
  uint64_t exemplars = 0;
  uint64_t metadata = 0;
  uint64_t deletes = 0;
  // These two are among `samples`: a later write won, or the rule for ties.
  uint64_t replaced = 0;
  uint64_t ties = 0;
};

struct PeerStatus {
  std::string name;
  PeerState state = PeerState::kStarting;
  std::string error;
  // By the clock; 0 is never.
  int64_t last_contact_ms = 0;
  int64_t last_sync_ms = 0;
  // The age of the last complete comparison, or else of this process.
  int64_t lag_ms = 0;
  uint64_t received_bytes = 0;
  Repaired repaired;
};

struct NodeStatus {
  std::string group;
  bool has_gap = false;
  uint64_t unconfirmed_deletes = 0;
  uint64_t mended_blocks = 0;
  std::vector<PeerStatus> peers;
};

}  // namespace millrace::peers
