#include "db/compaction/family_deletes.h"

#include <algorithm>

#include "db/read/deleted_families.h"

namespace millrace::db {

absl::Status FamilyDeletes::Finish(const storage::ReadContext& context) {
  const ReadView view(catalog_, clock_.NowMs(), ExpiredSamples::kShown);
  std::vector<Selector> selectors;
  for (const Tombstone& tombstone : view.version().manifest.tombstones) {
    if (tombstone.has_unknown_families)
      std::ranges::copy(tombstone.deletion->any_of, std::back_inserter(selectors));
  }
  if (selectors.empty()) return absl::OkStatus();
  absl::StatusOr<std::vector<std::string>> families =
      FindEmptyFamilies(view, selectors, {context.deadline, context.cancelled});
  MR_TRY(Annotate(families.status(), "the names and help texts of deleted metrics remain"));
  return catalog_.Commit([&](Manifest& manifest) {
    for (Tombstone& tombstone : manifest.tombstones)
      tombstone.has_unknown_families &= tombstone.id > view.version().manifest.last_tombstone;
    if (families->empty()) return;
    // A new one, since some blocks may have been rewritten for the old ones.
    manifest.AddTombstone({.range = TimeRange::Empty()}, committer_.CloseHead());
    manifest.tombstones.back().families = *std::move(families);
  });
}

absl::Status FamilyDeletes::FinishIfDue() {
  {
    const std::shared_ptr<const Version> version = catalog_.current();
    const auto is_unreadable = [](const auto& file) { return file->damaged || file->IsAway(); };
    if (std::ranges::none_of(version->manifest.tombstones, &Tombstone::has_unknown_families) ||
        std::ranges::any_of(version->files, is_unreadable) || backoff_.IsPaused()) {
      return absl::OkStatus();
    }
  }
  return backoff_.Record(Finish({}));
}

}  // namespace millrace::db
