#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "block/block_reader.h"
#include "storage/read.h"

namespace millrace::block {

// The increasing numbers of the series that match `selector` and whose own range overlaps `range`.
// Charges them to `reservation`. It may stop once it has `enough`.
absl::StatusOr<std::vector<uint32_t>> SelectSeries(
    const BlockReader& block, std::span<const Matcher> selector, TimeRange range,
    const storage::ReadContext& context, MemoryReservation& reservation, size_t enough = SIZE_MAX);

// Reads the series with these numbers. `block` and `series` must outlive it. In
// block_series_set.cc.
std::unique_ptr<storage::SeriesIterator> NewBlockIterator(const BlockReader& block,
                                                          std::span<const uint32_t> series,
                                                          TimeRange range,
                                                          const storage::ReadContext& context);

}  // namespace millrace::block
