#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "base/buffer.h"
#include "storage/read.h"

namespace millrace::storage {

// The union of several series sets, in label order, and the index of each series in each set.
//
// The sets are in label order too. So one bit says whether a set has a series, and the number of
// set bits before it is the series' index there. With the running counts, that takes two bits per
// series and set.
//
//   union     a b c d
//   set 0     1 0 1 1      d has two bits before it, so its index is 2
//   set 1     0 1 1 0
class SeriesJoin {
 public:
  // Reads the sets' labels, and no sample. The table is charged to `context.memory`.
  static absl::StatusOr<SeriesJoin> Build(std::span<const SeriesSet* const> lists,
                                          const ReadContext& context);

  size_t size() const { return size_; }

  // Calls visit(list, index in that set) for each set that has `series`, in the sets' order.
  template <typename Visit>
  void ForEachInput(size_t series, Visit visit) const {
    const Cell* row = &cells_[series / kSeriesPerCell * lists_];
    const uint32_t bit = uint32_t{1} << (series % kSeriesPerCell);
    for (size_t list = 0; list < lists_; ++list) {
      const Cell cell = row[list];
      if ((cell.present & bit) != 0)
        visit(list, cell.before + std::popcount(cell.present & (bit - 1)));
    }
  }

 private:
  static constexpr size_t kSeriesPerCell = 32;

  struct Cell {
    uint32_t present;
    uint32_t before;  // The set's series in earlier rows.
  };

  SeriesJoin(size_t lists, MemoryBudget* memory) : lists_(lists), reservation_(memory) {}

  absl::Status AddSeries(const ReadContext& context);

  // Notes that `list` has the series that was added last.
  void AddInput(size_t list);

  size_t lists_;
  size_t size_ = 0;
  Buffer<Cell> cells_;  // A row for each kSeriesPerCell series, with a cell for each set.
  MemoryReservation reservation_;
};

}  // namespace millrace::storage
