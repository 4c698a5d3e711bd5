#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "block/block_reader.h"
#include "storage/read.h"

namespace millrace::block {

// Reads the series with these numbers. `block` and `series` must outlive it.
std::unique_ptr<storage::SeriesIterator> NewBlockIterator(const BlockReader& block,
                                                          std::span<const uint32_t> series,
                                                          TimeRange range,
                                                          const storage::ReadContext& context);

}  // namespace millrace::block
