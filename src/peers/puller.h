#pragma once

#include <chrono>
#include <functional>
#include <set>
#include <vector>

#include "peers/link.h"
#include "peers/store/replica.h"
#include "peers/store/settled_hours.h"

namespace millrace::peers {

// Fetches what a replica lacks from one peer. For one thread at a time.
//
// The hours that are over are compared from the top: in groups of 4,096, of 64, and then one by
// one. A stretch that differs is cut into slices of time and groups of series, and only those that
// differ are fetched. The current hour has no digest, and is compared in that way when the tallies
// call for it. Where the replica has nothing at all, it copies whole blocks.
class Puller {
 public:
  struct Events {
    // Something was stored.
    std::function<void(const Repaired&)> on_repaired;
    // The replica lacks samples that the peer has. If `is_lasting`, they will not come at once.
    std::function<void(bool is_lasting)> on_gap;
    // Whether every other peer has the same as this one in those hours, or nothing.
    std::function<bool(HourRange)> others_agree;
  };

  // The references must outlive it.
  Puller(Replica& replica, Link& link, std::string_view peer, const PeerOptions& options,
         Events events);

  // Starts a comparison of the samples up to `horizon`.
  absl::Status Greet(Timestamp horizon);
  // How far the peer's clock was ahead at the last Greet(), beyond what the reply's delay explains.
  int64_t clock_skew_ms() const { return clock_skew_ms_; }
  bool has_wrong_clock() const {
    return clock_skew_ms_ > kMaxClockSkewMs || clock_skew_ms_ < -kMaxClockSkewMs;
  }

  // These two follow Greet(), in this order. DeadlineExceeded means that more is to do.
  absl::Status PullDeletes();
  absl::Status PullSamples();

  // Keeps what it has found out over a restart.
  absl::Status Save() { return settled_.Save(); }

  // Whether the last PullSamples() left more to do, but knows of no gap: the replica has all since
  // the last complete comparison or its last sample, and older hours have shown none so far.
  bool is_only_checking() const { return is_only_checking_; }

  // As of the last PullDeletes().
  bool HasApplied(DeleteId id) const { return std::ranges::binary_search(their_deletes_, id); }
  // Whether the peer also has its whole record, and so needs no selectors from here.
  bool HasConfirmed(DeleteId id) const { return HasApplied(id) && whole_records_.contains(id); }

 private:
  // What the current hour's comparison was true of.
  struct TallyState {
    Digest difference = 0;
    uint64_t own_epoch = 0;
    uint64_t their_epoch = 0;

    friend bool operator==(const TallyState&, const TallyState&) = default;
  };

  void ForgetWhatMayHaveChanged();
  bool HasMyDeletes() const;
  HourRange HoursLeftToSender(bool was_in_sync);
  absl::Status PullPastHours(HourRange hours);
  absl::Status TakeTurn(HourRange hours);
  absl::Status PullMetadata();
  // These return whether the peer had nothing to give, and no other value.
  absl::StatusOr<bool> CompareHours(HourRange hours, int64_t width);
  absl::StatusOr<bool> CompareCells(TimeRange range);
  absl::StatusOr<bool> Fetch(TimeRange range, std::vector<bool> groups);
  absl::StatusOr<MergeCounts> Store(Page page);

  // In block_copy.cc. Returns whether it copied any.
  absl::StatusOr<bool> CopyBlocks();

  // The oldest time that the replica keeps of any series, or of all.
  Timestamp OldestKept(bool of_all_series) const;

  Replica& replica_;
  Link& link_;
  const PeerOptions& options_;
  const Events events_;

  // Of this comparison.
  Timestamp horizon_ = 0;
  Hello hello_;
  int64_t clock_skew_ms_ = 0;
  std::chrono::steady_clock::time_point deadline_;
  bool has_tried_blocks_ = false;
  bool is_only_checking_ = false;
  // Of this turn.
  bool has_stored_ = false;
  bool has_settled_ = false;

  Timestamp compared_until_;
  bool is_filling_past_ = false;
  bool is_in_sync_ = false;  // The last comparison came to its end.
  int deferrals_ = 0;        // The comparisons in a row that have left out a backfill.
  SettledHours settled_;

  // These last until either node loses samples, or the peer restarts.
  std::tuple<ProcessId, Digest, uint64_t, uint64_t> known_for_;
  std::vector<DeleteId> their_deletes_;
  std::optional<TallyState> compared_tallies_;
  uint64_t known_under_ = 0;  // See db::HashOfAges().
  std::set<DeleteId> series_asked_;
  std::set<DeleteId> whole_records_;
  // Metadata expires with its block. It would otherwise go from node to node for ever.
  std::set<uint64_t> metadata_had_;
};

}  // namespace millrace::peers
