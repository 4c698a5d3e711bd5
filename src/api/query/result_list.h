#pragma once

#include <memory>

#include "promql/engine/engine.h"

namespace millrace::api {

// A query's series as an export format reads them, in the result's own order. Histograms become
// float histograms. `result` must outlive the list.
std::unique_ptr<storage::SeriesSet> ListOfResult(const promql::QueryResult& result);

}  // namespace millrace::api
