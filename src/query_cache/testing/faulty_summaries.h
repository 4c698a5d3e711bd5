#pragma once

#include <functional>
#include <memory>
#include <span>

#include "storage/read.h"

namespace millrace::query_cache {

// Changes a batch of folded samples. `values` is empty for histograms.
using FoldFault = std::function<void(std::span<FloatBits> values, std::span<uint64_t> hidden)>;

// `source`, as if its summaries were wrong. Both arguments must outlive the result.
std::unique_ptr<storage::Queryable> WithFaultySummaries(const storage::Queryable& source,
                                                        const FoldFault& fault);

}  // namespace millrace::query_cache
