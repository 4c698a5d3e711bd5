#pragma once

#include <memory>

#include "head/head.h"

namespace millrace::head {

// `series` are in label order, and `reservation` pays for them.
std::unique_ptr<storage::SeriesSet> NewHeadSeriesSet(std::shared_ptr<const HeadSnapshot> head,
                                                     Buffer<SeriesId> series,
                                                     MemoryReservation reservation, TimeRange range,
                                                     const storage::ReadContext& context);

}  // namespace millrace::head
