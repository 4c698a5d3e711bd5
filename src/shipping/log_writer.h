#pragma once

#include <optional>
#include <span>
#include <string>

#include "shipping/membership.h"
#include "shipping/options.h"

namespace millrace::shipping {

// Makes a data directory the one writer of a bucket's log, and adds to that log. For one thread at
// a time.
//
// It needs no conditional write. No two writers share a key, and each of these puts before it
// lists:
//
//   a successor   puts a claim with a higher epoch   lists, and continues from the newest point
//   the writer    puts a point                       lists, and sees whether it is still the
//   highest
//
// So either the writer sees the claim, or the successor sees the point. A point that has passed
// that check is *confirmed*, and only such a point lets an object or a local file go. No clock
// takes part in this. The wait before a claim only spares a writer that is alive.
class LogWriter {
 public:
  enum class Standing : uint8_t {
    kUnknown,    // It has no claim in force, and knows of no rival.
    kWriter,     // As far as it knows.
    kContested,  // Another has claimed the log, or the bucket holds another store.
    kReplaced,   // For good.
  };

  LogWriter(const ShippingEnvironment& environment, const ShippingOptions& options,
            Membership membership)
      : environment_(environment),
        options_(options),
        membership_(std::move(membership)),
        standing_(membership_.is_replaced ? Standing::kReplaced : Standing::kUnknown) {}

  // Tries to become the writer. Returns 0 once it is, or else how long to wait for the next try.
  // Without `has_store`, the directory takes whichever store the bucket holds.
  absl::StatusOr<int64_t> Claim(bool has_store, const objstore::CallContext& context);
  // The newest point that the last successful Claim() saw.
  const std::optional<EntryId>& inherited() const { return inherited_; }

  // Returns the id for one attempt to put an object.
  absl::StatusOr<EntryId> Reserve(EntryKind kind, int64_t time_ms);
  // Returns an error unless no other claim had arrived when the call began, and the bucket still
  // has the confirmed point.
  absl::Status CheckIsHighest(const objstore::CallContext& context);

  Standing standing() const { return standing_; }
  // The bucket was found to lack what this directory has shipped, and no claim has succeeded since.
  bool has_lost_store() const { return has_lost_store_; }
  // What to tell clients while it is contested or replaced. Otherwise OK.
  absl::Status Refusal() const;

  const Membership& membership() const { return membership_; }
  // Changes the membership only if that can be saved.
  absl::Status Update(absl::FunctionRef<void(Membership&)> edit);

 private:
  // The log from its newest entry down to its newest point, if it has one.
  absl::StatusOr<std::vector<EntryId>> ListTip(const objstore::CallContext& context);
  absl::Status CheckMayContinue(std::span<const EntryId> tip, bool has_store,
                                const objstore::CallContext& context);
  absl::Status ExplainStranger(const EntryId& point, const objstore::CallContext& context);
  absl::Status CheckHasConfirmed(std::span<const EntryId> listed,
                                 const objstore::CallContext& context);
  absl::Status LacksStore();
  absl::Status GiveWay();
  bool IsOwn(const EntryId& entry) const;
  absl::StatusOr<int64_t> WaitForSilence(const EntryId& newest);

  const ShippingEnvironment environment_;
  const ShippingOptions& options_;
  Membership membership_;
  Standing standing_;
  bool has_lost_store_ = false;
  std::optional<EntryId> inherited_;
  std::optional<EntryId> watched_;  // A rival's newest entry.
  int64_t watched_since_ms_ = 0;
};

}  // namespace millrace::shipping
