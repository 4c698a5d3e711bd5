#include "peers/delete_notice.h"

#include <algorithm>
#include <optional>

#include "base/log.h"

namespace millrace::peers {
namespace {

std::optional<Timestamp> AskClock(const Replica& replica, Link& peer, bool announces) {
  const int64_t asked_ms = replica.clock().NowMs();
  const absl::StatusOr<Hello> hello =
      peer.Ask<Hello>({.kind = RequestKind::kHello,
                       .key = DigestOfIds(replica.journal().AppliedIds()),
                       .count = announces ? 1U : 0U});
  const TimeRange sound = {asked_ms - kMaxClockSkewMs, replica.clock().NowMs() + kMaxClockSkewMs};
  return hello.ok() && sound.Contains(hello->now_ms) ? std::optional(hello->now_ms) : std::nullopt;
}

}  // namespace

Timestamp ReadLatestClock(const Replica& replica, std::deque<Link> peers) {
  Timestamp latest = kMinTime;
  for (Link& peer : peers)
    latest = std::max(latest, AskClock(replica, peer, /*announces=*/false).value_or(kMinTime));
  return latest;
}

absl::Status AnnounceDelete(const Replica& replica, std::deque<Link> peers,
                            const DeleteRecord& record, const PeerOptions& options) {
  const TimeRange taken = record.range.Intersect({.max = record.time});
  const Timestamp safe_ms = taken.empty() ? kMinTime : taken.max + kLiveWindowMs + 1;
  // No clock that stands still or is set back may hold the reply for ever.
  int64_t patience_ms = kLiveWindowMs + 2 * kMaxClockSkewMs;
  bool has_logged = false;
  for (Link& peer : peers) {
    while (patience_ms > 0) {
      const std::optional<Timestamp> clock = AskClock(replica, peer, /*announces=*/true);
      const int64_t wait_ms = clock.has_value() ? record.time + 1 - *clock
                                                : SaturatingAdd(safe_ms, -replica.clock().NowMs());
      if (wait_ms <= 0) break;
      MR_TRY(Annotate(replica.context().Check(), "the delete stands, but a peer was not told"));
      if (!clock.has_value() && !std::exchange(has_logged, true)) {
        Log(LogLevel::kInfo,
            "a peer cannot be told of a delete, so the reply waits until new writes to it are safe",
            {{"wait_ms", wait_ms}});
      }
      options.pause(std::min(wait_ms, kSecondMs));
      patience_ms -= std::min(wait_ms, kSecondMs);
    }
  }
  return absl::OkStatus();
}

}  // namespace millrace::peers
