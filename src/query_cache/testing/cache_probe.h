#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "query_cache/result_cache.h"

namespace millrace::query_cache {

// Asks each query with a cache and without, as the API does.
class CacheProbe {
 public:
  struct Outcome {
    size_t cached_steps = 0;
    size_t evaluated_steps = 0;
    // All of each answer or error, with the bits of every number but NaN.
    std::string with_cache;
    std::string without_cache;
  };

  explicit CacheProbe(size_t cache_bytes = 16 << 20);

  // `pinned` is from Db::Pin(). Throws if the query does not parse.
  Outcome Ask(const storage::Queryable& pinned, std::string_view query, promql::QuerySteps steps);

  promql::QueryOptions options;
  bool dedup = true;
  // Plants a fault in what the cache is told about the state.
  std::function<void(db::ReadMark&)> falsify = [](db::ReadMark&) {};
  ResultCache cache;

 private:
  const storage::ReplicaJoiner replicas_{{"prometheus_replica"}};
  storage::ReplicaWatch watch_{replicas_};
};

}  // namespace millrace::query_cache
