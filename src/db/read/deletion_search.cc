#include "db/read/deletion_search.h"

namespace millrace::db {

absl::StatusOr<bool> MayHoldDeleted(const storage::Queryable& source,
                                    const DeletePredicates& deletions,
                                    const storage::ReadContext& context) {
  for (const auto& deletion : deletions) {
    for (const Selector& selector : deletion->any_of) {
      MR_ASSIGN(const std::unique_ptr<storage::SeriesSet> list,
                source.Select(selector, deletion->range, context));
      const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
      for (size_t series = 0; series < list->size(); ++series) {
        MR_TRY(iter->Seek(series));
        if (deletion->AppliesTo(iter->labels())) return true;
      }
    }
  }
  return false;
}

}  // namespace millrace::db
