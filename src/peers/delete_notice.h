#pragma once

// Makes a delete take, on every node, what was written before its request and nothing that is
// written after its reply, although clocks differ and a live sample has no time of writing.
//
//   1. The delete's time is the latest of the nodes' clocks.
//   2. Each peer is told, once its clock has passed that time. It then records the arrival of each
//      sample that is older.
//   3. For a peer that cannot be told, the reply waits until no such sample counts as live.

#include <deque>

#include "peers/link.h"
#include "peers/store/replica.h"

namespace millrace::peers {

// These two leave out a peer whose clock is wrong. Returns kMinTime if none answers.
Timestamp ReadLatestClock(const Replica& replica, std::deque<Link> peers);
// Fails only if the replica is stopped.
absl::Status AnnounceDelete(const Replica& replica, std::deque<Link> peers,
                            const DeleteRecord& record, const PeerOptions& options);

}  // namespace millrace::peers
