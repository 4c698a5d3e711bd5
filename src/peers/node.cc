#include "peers/node.h"

#include <algorithm>
#include <deque>

#include "base/log.h"
#include "base/text.h"
#include "peers/answers.h"
#include "peers/delete_notice.h"
#include "peers/peer_metrics.h"
#include "peers/protocol/page_codec.h"
#include "peers/puller.h"
#include "peers/scrubber.h"

namespace millrace::peers {
namespace {

// After two costly comparisons the pause is longer, so that a sender which is always late cannot
// keep a core busy.
constexpr int64_t kPausePerWork = 10;
constexpr int64_t kLongestPauseInIntervals = 16;
// A peer that greets, but whose next replies are lost so often in a row, counts as down.
constexpr int kMostBrokenComparisons = 3;
// An empty node waits so long for a peer that has served reads, and may only be restarting.
constexpr int64_t kRestartMs = 2 * kMinuteMs;

using Duration = std::chrono::steady_clock::duration;

struct Peer {
  Peer(PeerAddress address, const std::string& group)
      : link(group, std::move(address.transport)), shown{std::move(address.name)} {}

  // These belong to the thread that compares.
  Link link;
  std::unique_ptr<Puller> puller;
  // In this comparison it has answered; and its deletes are applied too.
  bool has_answered = false;
  bool is_met = false;
  bool has_wrong_clock = false;
  bool is_awaited = true;  // The node is not ready before it has compared itself with this peer.
  std::optional<int64_t> gap_since_ms;
  std::optional<int64_t> served_ms;  // When it was last known to serve reads.
  int broken_comparisons = 0;
  std::unique_ptr<PeerMetrics> metrics;  // Made once the peer is known not to be this node.

  std::atomic<bool> is_self = false;
  mutable Mutex mutex;
  PeerStatus shown ABSL_GUARDED_BY(mutex);
};

class RepairingNode final : public Node {
 public:
  explicit RepairingNode(PeerOptions options) : options_(std::move(options)) {
    options_.page_samples = std::min(options_.page_samples, kMaxPageSamples);
    options_.on_repair_due = [this, wake = std::move(options_.on_repair_due)] {
      is_due_ = true;
      wake();
    };
  }
  ~RepairingNode() override {
    for (Peer& peer : peers_) peer.metrics.reset();
  }

  absl::Status Start(const db::DbEnvironment& environment, db::Db& db,
                     const db::DbOptions& db_options, std::vector<PeerAddress> addresses) {
    MR_ASSIGN(replica_, Replica::Open(environment, db, db_options, options_));
    started_ms_ = Now();
    scrubbers_.emplace_back(db);
    scrubbers_.emplace_back(replica_->records());
    is_first_fill_ = replica_->is_incomplete();
    for (PeerAddress& address : addresses) {
      Peer& peer = peers_.emplace_back(std::move(address), options_.group);
      peer.puller = std::make_unique<Puller>(
          *replica_, peer.link, StatusOfPeer(peer).name, options_,
          Puller::Events{[&peer](const Repaired& more) { CountRepaired(peer, more); },
                         [this, &peer](bool is_lasting) { NoteGap(peer, is_lasting); },
                         [this, &peer](HourRange hours) { return OthersAgree(peer, hours); }});
    }
    replica_->SetPeerCalls({[this] { return FetchDeletes(); },
                            [this] { return ReadLatestClock(*replica_, NewLinks()); },
                            [this](const DeleteRecord& record) {
                              return AnnounceDelete(*replica_, NewLinks(), record, options_);
                            }});
    metrics_.emplace_back(
        options_.metrics,
        MetricName{"millrace_peer_unconfirmed_deletes", "Deletes that some peer has yet to apply."},
        [this] { return replica_->journal().CountUnconfirmed(); });
    metrics_.emplace_back(options_.metrics,
                          MetricName{"millrace_peer_mended_blocks_total",
                                     "Damaged blocks that were replaced, to be mended from peers."},
                          [this] { return mended_blocks_.load(); });
    has_gap_ = !peers_.empty();
    options_.on_gap(has_gap_);
    return absl::OkStatus();
  }

  std::string Answer(std::string_view bytes) override {
    const absl::StatusOr<Request> request = DecodeRequest(options_.group, bytes);
    ByteBuffer answer;
    absl::Status status = request.status();
    if (status.ok()) status = AnswerRequest(*replica_, *request, options_.page_samples, answer);
    // The caller may have a new delete. Each set of them is a reason to ask only once.
    if (status.ok() && request->kind == RequestKind::kHello &&
        request->key != DigestOfIds(replica_->journal().AppliedIds()) &&
        last_deletes_heard_.exchange(request->key) != request->key)
      options_.on_repair_due();
    ByteBuffer reply;
    PutReplyHead({options_.seed, !has_gap_, status}, reply);
    if (status.ok()) reply.append(answer.view());
    SealReply(reply);
    return std::string(reply.view());
  }

  absl::Status Repair() override {
    if (!is_due_.exchange(false) && std::chrono::steady_clock::now() < next_comparison_)
      return absl::OkStatus();
    absl::Status status = Compare();
    const auto ended = std::chrono::steady_clock::now();
    const Duration usual_work = std::min(work_, std::exchange(last_work_, work_));
    const Duration interval = std::chrono::milliseconds(options_.interval_ms);
    next_comparison_ = ended + std::clamp<Duration>(kPausePerWork * usual_work, interval,
                                                    kLongestPauseInIntervals * interval);
    return status;
  }

  absl::Status Maintain() override { return replica_->Maintain(); }
  RunningWork& answers() override { return replica_->answers(); }
  void Stop() override { replica_->Stop(); }

  absl::Status Compare() override {
    absl::Status status = replica_->FinishDeletes();
    // All deletes come first. Otherwise one peer could give what another has deleted.
    for (Peer& peer : peers_) Meet(peer);
    MR_TRY(replica_->context().Check());
    JudgeOwnClock();
    // Without a peer, as with a forgotten flag, there is nobody yet to confirm a delete.
    status.Update(replica_->EraseSelectors([this](DeleteId id) {
      return HasOthers() && std::ranges::all_of(peers_, [id](const Peer& peer) {
               return peer.is_self || (peer.is_met && peer.puller->HasConfirmed(id));
             });
    }));
    if (std::ranges::any_of(peers_, &Peer::has_answered)) status.Update(DropDamage());
    const bool has_all = PullSamples();
    MR_TRY(replica_->context().Check());
    if (has_all) status.Update(replica_->SetIncomplete(false));
    if (!peers_.empty()) status.Update(replica_->digests().Save(replica_->context()));
    for (Peer& peer : peers_) status.Update(peer.puller->Save());
    return status;
  }

  NodeStatus status() const override {
    NodeStatus described = {options_.group, has_gap_, replica_->journal().CountUnconfirmed(),
                            mended_blocks_};
    for (const Peer& peer : peers_) {
      if (!peer.is_self) described.peers.push_back(StatusOfPeer(peer));
    }
    return described;
  }

 private:
  int64_t Now() const { return replica_->clock().NowMs(); }

  bool HasOthers() const {
    return std::ranges::any_of(peers_, [](const Peer& peer) { return !peer.is_self; });
  }

  std::deque<Link> NewLinks() const {
    std::deque<Link> links;
    for (const Peer& peer : peers_) {
      if (!peer.is_self) peer.link.AddAnotherTo(links);
    }
    return links;
  }

  PeerStatus StatusOfPeer(const Peer& peer) const {
    const MutexLock lock(peer.mutex);
    PeerStatus shown = peer.shown;
    shown.lag_ms = std::max<int64_t>(0, Now() - std::max(shown.last_sync_ms, started_ms_));
    shown.received_bytes = peer.link.received_bytes();
    return shown;
  }

  static void CountRepaired(Peer& peer, const Repaired& more) {
    const MutexLock lock(peer.mutex);
    for (const auto count : {&Repaired::samples, &Repaired::exemplars, &Repaired::metadata,
                             &Repaired::deletes, &Repaired::replaced, &Repaired::ties})
      peer.shown.repaired.*count += more.*count;
  }

  // Greets a peer, and applies its deletes.
  void Meet(Peer& peer) {
    peer.has_answered = peer.is_met = peer.has_wrong_clock = false;
    if (peer.is_self) return;
    // Younger samples are still on their way to both nodes. But a node that starts has missed them.
    const Timestamp until = Now() - (peer.is_awaited ? 0 : options_.interval_ms);
    // The tallies count whole seconds.
    absl::Status status = peer.puller->Greet((FloorDivide(until, kSecondMs) + 1) * kSecondMs - 1);
    if (status.ok() && peer.link.process() == options_.seed) {
      peer.is_self = true;
      peer.is_awaited = false;
      peer.metrics.reset();
      if (!HasOthers())
        Log(LogLevel::kWarn, "each --peer.url leads to this node itself, so nothing repairs it");
      return UpdateGap();
    }
    if (peer.metrics == nullptr) {
      peer.metrics = std::make_unique<PeerMetrics>(options_.metrics, StatusOfPeer(peer).name,
                                                   [this, &peer] { return StatusOfPeer(peer); });
    }
    if (status.ok()) {
      const MutexLock lock(peer.mutex);
      peer.shown.last_contact_ms = Now();
    }
    const int64_t skew_ms = peer.puller->clock_skew_ms();
    peer.has_wrong_clock = status.ok() && peer.puller->has_wrong_clock();
    if (peer.has_wrong_clock) {
      status = peer.link.Fail(
          PeerState::kRefused,
          absl::FailedPreconditionError(Cat("the peer's clock differs from this node's by ",
                                            skew_ms / kSecondMs, " seconds; set both by NTP")));
    }
    peer.has_answered = status.ok();
    if ((status.ok() || peer.link.failure() == PeerState::kRefused) && peer.link.is_ready())
      peer.served_ms = Now();
    if (status.ok()) status = peer.puller->PullDeletes();
    peer.is_met = status.ok();
    if (!peer.is_met) Conclude(peer, status);
  }

  // Returns whether some peer was met, and the node now has all that those have.
  bool PullSamples() {
    bool has_all = std::ranges::any_of(peers_, &Peer::is_met);
    work_ = {};
    for (Peer& peer : peers_) {
      if (!peer.is_met) continue;
      const auto began = std::chrono::steady_clock::now();
      const absl::Status outcome = peer.puller->PullSamples();
      if (outcome.ok()) work_ += std::chrono::steady_clock::now() - began;
      has_all &= outcome.ok();
      Conclude(peer, outcome);
    }
    return has_all;
  }

  // A script sends a delete to one node, and at once cleans the tombstones of all. This runs on
  // that request's thread, since a comparison may be busy for minutes.
  absl::Status FetchDeletes() {
    for (Peer& peer : peers_) {
      if (peer.is_self) continue;
      std::deque<Link> links;
      Link& link = peer.link.AddAnotherTo(links);
      Puller puller(*replica_, link, StatusOfPeer(peer).name, options_,
                    {[&peer](const Repaired& more) { CountRepaired(peer, more); }});
      absl::Status status = puller.Greet(Now());
      if (status.ok() && puller.has_wrong_clock())
        status = link.Fail(PeerState::kRefused, absl::FailedPreconditionError("the clocks differ"));
      if (status.ok()) status = puller.PullDeletes();
      if (status.ok()) continue;
      if (!link.failure().has_value()) return status;
      Log(LogLevel::kWarn, "cannot ask a peer for its deletes, so their data may remain here",
          {{"peer", StatusOfPeer(peer).name}, {"err", status}});
    }
    return absl::OkStatus();
  }

  // A delete with a wrong time would take later writes from the peers, or leave earlier ones.
  void JudgeOwnClock() {
    const bool is_doubtful = std::ranges::any_of(peers_, &Peer::has_wrong_clock) &&
                             std::ranges::none_of(peers_, &Peer::has_answered);
    replica_->RefuseDeletes(
        is_doubtful ? absl::UnavailableError(
                          "this node's clock differs from its peers', so it takes no deletes")
                    : absl::OkStatus());
  }

  // Turns damage into a gap, which the peers then fill.
  absl::Status DropDamage() {
    for (Scrubber& scrubber : scrubbers_) {
      MR_ASSIGN(const std::vector<db::BlockEntry> damaged, scrubber.FindDamage(Now()));
      for (const db::BlockEntry& block : damaged) {
        MR_TRY(replica_->Salvage(scrubber.db(), block, [this] {
          for (Peer& peer : peers_) peer.is_awaited |= peer.has_answered;
          UpdateGap();
        }));
        ++mended_blocks_;
        options_.on_repair_due();
      }
    }
    return absl::OkStatus();
  }

  bool OthersAgree(Peer& source, HourRange hours) {
    const Request request = {
        .kind = RequestKind::kHours, .times = hours, .count = static_cast<uint64_t>(kAllHours.max)};
    for (Peer& other : peers_) {
      if (&other == &source || other.is_self) continue;
      if (!other.is_met || other.link.failure().has_value()) return false;
      const absl::StatusOr<DigestsByGroup> theirs = other.link.Ask<DigestsByGroup>(request);
      if (!theirs.ok()) return false;
      if (!theirs->empty() && theirs != source.link.Ask<DigestsByGroup>(request)) return false;
    }
    return true;
  }

  void NoteGap(Peer& peer, bool is_lasting) {
    if (!peer.gap_since_ms.has_value()) peer.gap_since_ms = Now();
    if (is_lasting) peer.gap_since_ms = Now() - options_.patience_ms;
    Show(peer, PeerState::kRepairing, absl::OkStatus());
    UpdateGap();
  }

  void Conclude(Peer& peer, const absl::Status& outcome) {
    if (absl::IsCancelled(outcome) && !replica_->context().Check().ok()) return;
    const std::optional<PeerState> failure = outcome.ok() ? std::nullopt : peer.link.failure();
    if (!failure.has_value() && absl::IsDeadlineExceeded(outcome)) {
      if (peer.puller->is_only_checking()) {
        peer.is_awaited = false;
        peer.gap_since_ms.reset();
      }
      peer.broken_comparisons = 0;
      options_.on_repair_due();
    } else if (failure == PeerState::kUnreachable && peer.has_answered &&
               ++peer.broken_comparisons < kMostBrokenComparisons) {
      options_.on_repair_due();  // The next greeting shows whether the peer is down.
    } else {
      if (outcome.ok() || !peer.has_answered) peer.broken_comparisons = 0;
      is_first_fill_ &= !outcome.ok();
      // After an error of its own, such as a full disk, the node still lacks what it knew it did.
      if (outcome.ok() || failure.has_value()) peer.gap_since_ms.reset();
      peer.is_awaited = false;
      Show(peer, outcome.ok() ? PeerState::kInSync : failure.value_or(PeerState::kFailed), outcome);
    }
    UpdateGap();
  }

  void Show(Peer& peer, PeerState state, const absl::Status& why) const {
    const MutexLock lock(peer.mutex);
    PeerStatus& shown = peer.shown;
    const PeerState before = std::exchange(shown.state, state);
    // A repair that fails again and again is logged once.
    if (state == PeerState::kRepairing) return;
    const bool had_error = !std::exchange(shown.error, std::string(why.message())).empty();
    if (why.ok()) shown.last_sync_ms = Now();
    if (!why.ok() && (!had_error || (before != state && before != PeerState::kRepairing))) {
      Log(LogLevel::kWarn, "cannot repair from a peer, so this node may lack what it has",
          {{"peer", shown.name}, {"state", NameOfState(state)}, {"err", why}});
    } else if (why.ok() && (had_error || before == PeerState::kStarting)) {
      Log(LogLevel::kInfo, "in sync with a peer", {{"peer", shown.name}});
    }
  }

  // Of two nodes that have each stepped back for the other, the one with the lower id serves again.
  void UpdateGap() {
    const bool has_gap = std::ranges::any_of(peers_, [this](const Peer& peer) {
      if (peer.is_awaited) return true;
      // Whatever keeps an empty node from filling itself, the peer's answers are better.
      if (is_first_fill_ && peer.has_answered && peer.link.is_ready()) return true;
      if (is_first_fill_ && peer.served_ms.has_value() && Now() - *peer.served_ms < kRestartMs)
        return true;
      if (!peer.gap_since_ms.has_value() || Now() - *peer.gap_since_ms < options_.patience_ms)
        return false;
      return peer.link.is_ready() || (has_gap_ && options_.seed > peer.link.process());
    });
    is_first_fill_ &= has_gap;
    if (has_gap_.exchange(has_gap) == has_gap) return;
    Log(has_gap ? LogLevel::kWarn : LogLevel::kInfo,
        has_gap ? "a peer has samples that this node lacks; refusing reads until they are fetched"
                : "no peer that can be reached has more; answering reads");
    options_.on_gap(has_gap);
  }

  PeerOptions options_;
  std::unique_ptr<Replica> replica_;
  int64_t started_ms_ = 0;
  std::deque<Peer> peers_;
  std::atomic<bool> has_gap_ = false;
  std::atomic<uint64_t> mended_blocks_ = 0;
  std::atomic<Digest> last_deletes_heard_ = 0;
  std::atomic<bool> is_due_ = true;

  // These belong to the thread that compares.
  std::deque<Scrubber> scrubbers_;
  bool is_first_fill_ = false;  // It started incomplete, and has not served reads yet.
  std::chrono::steady_clock::time_point next_comparison_;
  // What the last two comparisons took, less the waits for silent peers and unfinished repairs.
  Duration work_ = {};
  Duration last_work_ = {};

  std::deque<SampledMetric> metrics_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Node>> Node::Open(const db::DbEnvironment& environment, db::Db& db,
                                                 const db::DbOptions& db_options,
                                                 PeerOptions options,
                                                 std::vector<PeerAddress> peers) {
  auto node = std::make_unique<RepairingNode>(std::move(options));
  MR_TRY(node->Start(environment, db, db_options, std::move(peers)));
  return node;
}

}  // namespace millrace::peers
