#include "storage/transfer/import_group.h"

#include <algorithm>

#include "base/text.h"

namespace millrace::storage {

absl::Status ImportGroup::StartFile(std::string name, ImportRetention retention,
                                    ImporterOptions& options) {
  MR_TRY(reservation_.Grow(2 * sizeof(File) + name.size()));
  if (!files_.empty()) ledger_.NextFile();
  files_.push_back({std::move(name), options.place});
  ledger_.set_retention(std::move(retention));
  options.ledger = &ledger_;
  options.total = &total_;
  return absl::OkStatus();
}

absl::StatusOr<ImportReport> ImportGroup::Finish(ImportRetention retention,
                                                 bool allows_overwrites) {
  ledger_.set_retention(std::move(retention));
  ImportReport report = total_;
  const auto name_later_row = [this](const SampleLedger::Loss& loss) {
    const File& file = files_[loss.later_file];
    return Cat(file.place, " ", loss.later_place, " of ", Quote(file.name));
  };
  MR_TRY(report.CountLosses(ledger_, SampleLedger::Scope::kAllFiles, allows_overwrites,
                            name_later_row));
  if (!std::ranges::all_of(report.problems, &ImportReport::Problem::is_expired)) {
    report.Warn(
        "files overwrote each other. If they are of different sources, import each with its own "
        "add_label. If the later is meant to win, set allow_overwrites");
  }
  return report;
}

}  // namespace millrace::storage
