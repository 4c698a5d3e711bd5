#pragma once

#include <memory>

#include "head/head.h"

namespace millrace {

// `series` are in label order, and `lease` pays for them.
std::unique_ptr<SeriesList> NewHeadSeriesList(std::shared_ptr<const HeadSnapshot> head,
                                              Buffer<SeriesId> series, MemoryLease lease,
                                              TimeRange range, const ReadContext& context);

}  // namespace millrace
