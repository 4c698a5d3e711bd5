#include "db/read/label_search.h"

#include "db/read/deletion_search.h"
#include "storage/lookup.h"

namespace millrace::db {
namespace {

// `held` is the range of all that `part` holds.
absl::StatusOr<std::vector<std::string>> LookUpInPart(const storage::Queryable& part,
                                                      TimeRange held, DeletePredicates deletions,
                                                      const storage::LabelLookup& lookup,
                                                      const storage::ReadContext& context) {
  const TimeRange near = storage::WithMargin(lookup.range).Intersect(held);
  std::erase_if(deletions, [&](const auto& deletion) { return !deletion->range.Overlaps(near); });
  MR_ASSIGN(const bool hides_some, MayHoldDeleted(part, deletions, context));
  if (!hides_some) return part.LookUpLabels(lookup, context);

  MR_ASSIGN(std::unique_ptr<storage::SeriesSet> series,
            part.Select(lookup.selector, near, context));
  std::vector<storage::MergeInput> inputs;
  inputs.push_back({std::move(series), near, std::move(deletions)});
  MR_ASSIGN(const auto kept,
            storage::Merge(std::move(inputs), storage::ResetHints::kAsStored, context));
  return storage::LookUpInList(*kept, lookup, context);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> LookUpInVersion(const Version& version,
                                                         const AgeLimits& ages,
                                                         storage::LabelLookup lookup,
                                                         const storage::ReadContext& context) {
  lookup.range = lookup.range.Intersect({.min = ages.LongestCutoff()});
  const DeletePredicates expired = ages.PerRuleDeletions();
  std::vector<std::string> texts;
  MemoryReservation reservation(context.memory);
  const auto add = [&](const storage::Queryable& part, TimeRange held,
                       DeletePredicates deletions) -> absl::Status {
    if (!held.Overlaps(lookup.range)) return absl::OkStatus();
    deletions.insert(deletions.end(), expired.begin(), expired.end());
    MR_ASSIGN(auto more, LookUpInPart(part, held, std::move(deletions), lookup, context));
    return storage::UniteTexts(texts, std::move(more), lookup.limit, reservation);
  };
  for (size_t i = 0; i < version.files.size(); ++i) {
    MR_TRY(add(version.files[i]->source(), version.manifest.blocks[i].summary.range,
               version.TombstonesOf(i)));
  }
  for (const HeadEntry& entry : version.heads) {
    MR_TRY(add(*entry.head, entry.head->store().range(), version.TombstonesOf(entry)));
  }
  return texts;
}

}  // namespace millrace::db
