#pragma once

// What an import does with the samples that it has read, in any format.

#include <cstdint>
#include <string>
#include <vector>

#include "api/parameters.h"
#include "base/memory_budget.h"
#include "db/db.h"
#include "formats/chunks/relabeling.h"
#include "storage/transfer/sample_ages.h"
#include "tenancy/tenant_appender.h"

namespace millrace::api {

struct ImportHandling {
  static absl::StatusOr<ImportHandling> From(const Parameters& parameters);

  formats::Relabeling relabeling;  // add_label and drop_label.
  bool join_series = false;
  bool allow_overwrites = false;
  bool dry_run = false;
  uint64_t max_samples_per_second = 0;  // 0 has no limit.
  std::string group;                    // Empty for an import that stands alone.
  std::string file;                     // Its name in the group's report.
  bool end_group = false;
  bool report_ages = false;
};

// The result borrows `db`.
storage::ImportRetention RetentionOfImport(const db::Db& db, const tenancy::TenantAppender& sink);

// Applies add_label and drop_label. Unless join_series is set, it remembers each series, to find
// two that would become one.
class ImportRelabeler {
 public:
  ImportRelabeler(const ImportHandling& handling, MemoryBudget* memory)
      : relabeler_(handling.relabeling), may_join_(handling.join_series), reservation_(memory) {}

  bool changes_labels() const { return relabeler_.changes_labels(); }
  // `out` borrows from `labels` and from this. A join is InvalidArgument.
  absl::Status Apply(LabelsView labels, std::vector<LabelView>& out);

 private:
  formats::Relabeler relabeler_;
  const bool may_join_;
  formats::JoinCheck joins_;
  MemoryReservation reservation_;
  std::vector<LabelView> sorted_;
};

}  // namespace millrace::api
