#include "db/deleter.h"

#include <thread>

#include "base/log.h"
#include "db/catalog/store_follower.h"
#include "db/catalog/stray_blocks.h"
#include "db/change_observer.h"
#include "db/read/deleted_families.h"
#include "db/tools/replica_store.h"

namespace millrace::db {
namespace {

constexpr size_t kMaxHeadsAfterDelete = 8;

}  // namespace

// A tombstone applies to whole heads. If the open head may hold matching samples, it is closed
// first, so that later writes go to a head that the tombstone does not cover.
absl::Status Deleter::Delete(std::vector<Selector> selectors, TimeRange range) {
  const auto deletion = std::make_shared<storage::DeletePredicate>(
      storage::DeletePredicate{.any_of = std::move(selectors), .range = range});
  if (range.empty()) return absl::OkStatus();
  // Of two deletes that share a family's last series, the second must see the first.
  const MutexLock lock(mutex_);
  absl::StatusOr<std::vector<std::string>> families = FindDeletedFamilies(
      ReadView(catalog_, environment_.clock.NowMs(), ExpiredSamples::kShown), *deletion);
  const bool is_unknown = IsDamage(families.status()) ||
                          absl::IsFailedPrecondition(families.status()) ||
                          absl::IsUnavailable(families.status());
  if (is_unknown) {
    Log(LogLevel::kWarn, "a delete leaves metadata until a block can be read again",
        {{"err", families.status()}});
    families.emplace();
  }
  MR_TRY(families.status());
  const auto tell_observer = [&] {
    if (options_.observer != nullptr) options_.observer->AroundDelete(deletion->any_of, range);
  };
  tell_observer();
  MR_TRY(catalog_.Commit([&](Manifest& manifest) {
    const HeadEntry open = catalog_.current()->heads.back();
    const bool must_close =
        !families->empty() || MayHoldDeleted(*open.head, {deletion}, {}).value_or(true);
    manifest.AddTombstone(*deletion, must_close ? committer_.CloseHead() : open.generation - 1);
    manifest.tombstones.back().families = *std::move(families);
    manifest.tombstones.back().has_unknown_families = is_unknown;
  }));
  tell_observer();
  // Writes are rejected once closed heads pile up, so a burst of deletes flushes its own. The
  // delete stands if that fails; maintenance tries again, and reports it.
  if (catalog_.current()->heads.size() > kMaxHeadsAfterDelete)
    maintenance_.FlushSealedHeads().IgnoreError();
  return absl::OkStatus();
}

absl::Status Deleter::CleanTombstones(ReplicaHooks* hooks, const storage::ReadContext& context) {
  absl::Status status = hooks != nullptr ? hooks->BeforeCleanTombstones() : absl::OkStatus();
  status.Update(family_deletes_.Finish(context));
  const TombstoneId last = catalog_.current()->manifest.last_tombstone;
  MR_TRY(maintenance_.CleanTombstones());
  MR_TRY(catalog_.ErasePeerSelectors());
  MR_TRY(catalog_.RecordDeletes());
  while (catalog_.HasObsoleteBlocksInUse()) {
    MR_TRY(Annotate(context.Check(), "a running read still holds deleted data on disk"));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  MR_ASSIGN(const auto copies, ListUntouchedCopies(environment_.fs, options_.dir));
  for (const std::string& path : copies)
    Log(LogLevel::kWarn, "deleted data may remain in this copy", {{"path", path}});
  // Neither of these waits for the other to succeed.
  if (options_.follower != nullptr) status.Update(options_.follower->Purge(last, context));
  if (hooks != nullptr) status.Update(hooks->CleanTombstones(context));
  return status;
}

}  // namespace millrace::db
