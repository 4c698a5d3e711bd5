#pragma once

#include <span>

#include "index/series_index.h"
#include "model/matcher.h"
#include "storage/write.h"

namespace millrace::db {

// Hears which series a database's writes and deletes change. Thread-safe.
class ChangeObserver {
 public:
  virtual ~ChangeObserver() = default;

  // Called once the rows are visible, and before they are acknowledged, so it must be quick. Their
  // series are ids in `series`. A replay of the WAL does not call it.
  virtual void AfterWrite(const storage::SampleRows& rows, const index::SeriesIndex& series) = 0;
  // Called once blocks from elsewhere, with any series in `range`, are visible.
  virtual void AfterNewBlocks(TimeRange range) = 0;
  // Called before a delete takes effect, and again afterwards. It may block.
  virtual void AroundDelete(std::span<const Selector> selectors, TimeRange range) = 0;
};

}  // namespace millrace::db
