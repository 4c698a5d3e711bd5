#include "peers/peer_metrics.h"

namespace millrace::peers {

std::string_view NameOfState(PeerState state) {
  constexpr std::array<std::string_view, 6> kNames = {"starting",    "in-sync", "repairing",
                                                      "unreachable", "refused", "failed"};
  return kNames[static_cast<size_t>(state)];
}

PeerMetrics::PeerMetrics(MetricRegistry* registry, const std::string& name,
                         const std::function<PeerStatus()>& read) {
  const auto add = [&](MetricName metric, auto figure) {
    metric.labels.emplace_back("peer", name);
    metrics_.emplace_back(registry, metric,
                          [read, figure] { return static_cast<double>(figure(read())); });
  };
  add({"millrace_peer_up", "0 if the peer cannot be reached, or is refused."},
      [](const PeerStatus& peer) {
        return peer.state != PeerState::kUnreachable && peer.state != PeerState::kRefused;
      });
  add({"millrace_peer_lag_seconds", "The age of the last complete comparison with the peer."},
      [](const PeerStatus& peer) { return static_cast<double>(peer.lag_ms) / 1000; });
  add({"millrace_peer_received_bytes_total", "The bytes of the peer's replies."},
      [](const PeerStatus& peer) { return peer.received_bytes; });

  const auto add_count = [&](MetricName metric, const char* kind, uint64_t Repaired::*count) {
    metric.labels.emplace_back("kind", kind);
    add(std::move(metric), [count](const PeerStatus& peer) { return peer.repaired.*count; });
  };
  const MetricName repaired = {"millrace_peer_repaired_total", "What was taken from the peer."};
  add_count(repaired, "samples", &Repaired::samples);
  add_count(repaired, "exemplars", &Repaired::exemplars);
  add_count(repaired, "metadata", &Repaired::metadata);
  add_count(repaired, "deletes", &Repaired::deletes);
  const MetricName conflicts = {
      "millrace_peer_conflicts_total",
      "Values that gave way to the peer's, as a later write or by the rule for ties."};
  add_count(conflicts, "replaced", &Repaired::replaced);
  add_count(conflicts, "tie", &Repaired::ties);
}

}  // namespace millrace::peers
