#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "storage/transfer/import.h"

namespace millrace::storage {

// Files that are imported one after the other, and checked against each other at the end: a later
// one may overwrite the rows of an earlier one, or make them expire. For one thread at a time.
class ImportGroup {
 public:
  struct File {
    std::string name;
    std::string_view place;
  };

  // As for a SampleLedger.
  ImportGroup(const std::string& spool_dir, MemoryBudget* memory)
      : ledger_(spool_dir, memory), reservation_(memory) {}

  // Makes `options` those of the next file's Importer. Their `place` must outlive the group.
  absl::Status StartFile(std::string name, ImportRetention retention, ImporterOptions& options);
  // The counts of all files together. It lists only the problems that no file's report could know.
  absl::StatusOr<ImportReport> Finish(ImportRetention retention, bool allows_overwrites);

  // By the number that a problem gives.
  const std::vector<File>& files() const { return files_; }

 private:
  SampleLedger ledger_;
  MemoryReservation reservation_;
  std::vector<File> files_;
  ImportReport total_;
};

}  // namespace millrace::storage
