#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "block/block_reader.h"
#include "storage/read.h"

namespace millrace {

// Reads the series with these numbers. `block` and `series` must outlive it.
std::unique_ptr<SeriesIterator> NewBlockIterator(const BlockReader& block,
                                             std::span<const uint32_t> series, TimeRange range,
                                             const ReadContext& context);

}  // namespace millrace
