#include "db/read/deletion_search.h"

namespace millrace {

absl::StatusOr<bool> MayHoldDeleted(const Queryable& source, const DeletePredicates& deletions,
                                    const ReadContext& context) {
  for (const auto& deletion : deletions) {
    for (const Selector& selector : deletion->any_of) {
      MR_ASSIGN(const std::unique_ptr<SeriesSet> list,
                source.Select(selector, deletion->range, context));
      const std::unique_ptr<SeriesIterator> iter = list->NewIterator();
      for (size_t series = 0; series < list->size(); ++series) {
        MR_TRY(iter->Seek(series));
        if (deletion->AppliesTo(iter->labels())) return true;
      }
    }
  }
  return false;
}

}  // namespace millrace
