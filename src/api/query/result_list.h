#pragma once

#include <memory>

#include "promql/engine/engine.h"

namespace millrace::api {

// A query's series as an export format reads them, in the result's own order. Histograms become
// float histograms. `result` must outlive the list.
class ResultSeriesSet final : public storage::SeriesSet {
 public:
  explicit ResultSeriesSet(const promql::QueryResult& result) : result_(result) {}
  size_t size() const override { return result_.series.size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override;

 private:
  const promql::QueryResult& result_;
};

}  // namespace millrace::api
