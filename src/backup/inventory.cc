#include "backup/inventory.h"

namespace millrace::backup {
namespace {

absl::StatusOr<std::vector<Inventory::Entry>> LoadEntries(objstore::Bucket& bucket,
                                                          std::string_view folder,
                                                          const objstore::CallContext& context) {
  MR_ASSIGN(const std::vector<GenerationName> names, ListGenerations(bucket, folder, context));
  std::vector<Inventory::Entry> entries;
  for (const GenerationName& name : names) {
    absl::StatusOr<Generation> generation = LoadGeneration(bucket, folder, name, context);
    // A running backup removes what it has started when it finishes.
    if (absl::IsNotFound(generation.status()) && folder == kStartedFolder) continue;
    entries.push_back({name});
    if (absl::IsDataLoss(generation.status()) || absl::IsNotFound(generation.status())) continue;
    MR_ASSIGN(entries.back().generation, std::move(generation));
    entries.back().generation->files.clear();
  }
  return entries;
}

}  // namespace

// A run writes what it has started, its blocks and its generation, in that order, and removes the
// first last. In the order below, no block of a run elsewhere is seen without an entry that lists
// it.
absl::StatusOr<Inventory> Inventory::Take(objstore::Bucket& bucket,
                                          const objstore::CallContext& context) {
  Inventory inventory;
  MR_ASSIGN(inventory.blocks, ListBlocks(bucket, context));
  MR_ASSIGN(inventory.started, LoadEntries(bucket, kStartedFolder, context));
  MR_ASSIGN(inventory.finished, LoadEntries(bucket, kGenerationsFolder, context));
  return inventory;
}

}  // namespace millrace::backup
