#pragma once

#include <memory>

#include "promql/engine/engine.h"

namespace millrace::api {

// Presents a query result as a SeriesSet, for the Arrow writer. The series keep the result's order,
// and histograms become float histograms. `result` must outlive this object.
class ResultSeriesSet final : public storage::SeriesSet {
 public:
  explicit ResultSeriesSet(const promql::QueryResult& result) : result_(result) {}
  size_t size() const override { return result_.series.size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override;

 private:
  const promql::QueryResult& result_;
};

}  // namespace millrace::api
