#include "backup/pruning.h"

#include <algorithm>

#include "base/text.h"

namespace millrace::backup {

absl::StatusOr<PruneReport> Prune(objstore::Bucket& bucket, const Inventory& inventory,
                                  const KeepPolicy& policy, const objstore::CallContext& context) {
  const std::vector<Inventory::Entry>& finished = inventory.finished;
  const int64_t now_ms = finished.back().name.time_ms;
  BlockSizes unlisted = inventory.blocks;
  const auto keep = [&](const Inventory::Entry& entry) {
    if (!entry.generation) return unlisted.clear();
    for (const auto& [name, sum] : entry.generation->blocks) unlisted.erase(name);
  };

  PruneReport report;
  for (size_t i = 0; i < finished.size(); ++i) {
    // The later of the two times, so that one run with a clock in the past ends nothing early.
    const auto replaced_ms = [&] {
      return std::max(finished[i].name.time_ms, finished[i + 1].name.time_ms);
    };
    if (finished.size() - i <= policy.keep_last ||
        (policy.keep_ms > 0 && now_ms - replaced_ms() < policy.keep_ms)) {
      keep(finished[i]);
      ++report.generations_kept;
    } else {
      MR_TRY(bucket.Delete(Cat(kGenerationsFolder, finished[i].name.ToString()), context));
      ++report.generations_removed;
    }
  }
  for (const Inventory::Entry& entry : inventory.started) {
    // A run that failed may yet turn out to have finished, and one elsewhere may still be running.
    const bool has_finished =
        std::ranges::find(finished, entry.name, &Inventory::Entry::name) != finished.end();
    if (!has_finished && policy.keep_ms > 0 &&
        now_ms - entry.name.time_ms < std::min(policy.keep_ms, kDayMs)) {
      keep(entry);
    } else {
      MR_TRY(bucket.Delete(Cat(kStartedFolder, entry.name.ToString()), context));
    }
  }
  for (const auto& [name, bytes] : unlisted) {
    MR_TRY(bucket.Delete(Cat(kBlocksFolder, name), context));
    report.bytes_removed += bytes;
  }
  return report;
}

}  // namespace millrace::backup
