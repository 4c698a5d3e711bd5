#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "block/block_reader.h"
#include "storage/read.h"

namespace millrace::block {

// The increasing numbers of the series that match `selector` and whose own range overlaps `range`.
// Charges them to `reservation`.
absl::StatusOr<std::vector<uint32_t>> SelectSeries(const BlockReader& block,
                                                   std::span<const Matcher> selector,
                                                   TimeRange range,
                                                   const storage::ReadContext& context,
                                                   MemoryReservation& reservation);

}  // namespace millrace::block
