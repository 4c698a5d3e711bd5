#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "base/buffer.h"
#include "storage/read.h"

namespace millrace::storage {

// The union of several lists' series, in label order, and where each list keeps each of them.
// The lists are in label order too, so one bit says that a list has a series and the number of bits
// before it says where. With the running counts, that takes two bits a series and list.
class SeriesJoin {
 public:
  // Reads the lists' labels, and no sample. The table is charged to `context.memory`.
  static absl::StatusOr<SeriesJoin> Build(std::span<const SeriesSet* const> lists,
                                          const ReadContext& context);

  size_t size() const { return size_; }

  // Calls visit(list, index in that list) for each list that has `series`, in the lists' order.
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
    uint32_t before;  // The list's series in earlier rows.
  };

  SeriesJoin(size_t lists, MemoryBudget* memory) : lists_(lists), reservation_(memory) {}

  absl::Status AddSeries(const ReadContext& context);

  // Notes that `list` has the series that was added last.
  void AddInput(size_t list);

  size_t lists_;
  size_t size_ = 0;
  Buffer<Cell> cells_;  // A row for each kSeriesPerCell series, with a cell for each list.
  MemoryReservation reservation_;
};

}  // namespace millrace::storage
