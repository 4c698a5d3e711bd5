#include "db/read/deletion_search.h"

namespace millrace {

absl::StatusOr<bool> MayHoldDeleted(const Source& source, const Deletions& deletions,
                                    const ReadContext& context) {
  for (const auto& deletion : deletions) {
    for (const Selector& selector : deletion->any_of) {
      MR_ASSIGN(const std::unique_ptr<SeriesList> list,
                source.Select(selector, deletion->range, context));
      const std::unique_ptr<SeriesCursor> cursor = list->NewCursor();
      for (size_t series = 0; series < list->size(); ++series) {
        MR_TRY(cursor->Seek(series));
        if (deletion->AppliesTo(cursor->labels())) return true;
      }
    }
  }
  return false;
}

}  // namespace millrace
