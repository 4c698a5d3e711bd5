#pragma once

// Finds, at a start, the inputs that were removed without the ledgers having a record of it.

#include <span>
#include <string>
#include <vector>

#include "db/db.h"
#include "rules/state_file.h"

namespace millrace::rules {

inline constexpr const char* kDeletesKey = "deletes";
inline constexpr const char* kServedFilesKey = "files";

// A file whose samples queries see beside those of the database.
struct ServedFile {
  std::string version;  // Changes whenever its samples may have.
  std::string metric;   // Empty if it may have any.
};

// An empty selector stands for every series.
struct PastDelete {
  std::vector<Selector> selectors;
  TimeRange range;
};

// The deletes since SaveDeleteCount(), as when the disk had no room for the ledgers, and the files
// of the last SaveServedFiles() that are gone or changed.
std::vector<PastDelete> FindUnheardDeletes(const StateFile& state, const db::Db& db,
                                           std::span<const ServedFile> files);

// Call these once the ledgers in `state` allow for all that has been removed.
void SaveDeleteCount(const db::Db& db, StateFile& state);
void SaveServedFiles(std::span<const ServedFile> files, StateFile& state);

}  // namespace millrace::rules
