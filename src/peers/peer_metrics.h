#pragma once

#include <deque>
#include <functional>

#include "base/metrics.h"
#include "peers/status.h"

namespace millrace::peers {

// The metrics of one peer.
class PeerMetrics {
 public:
  // `read` is called at each scrape.
  PeerMetrics(MetricRegistry* registry, const std::string& name,
              const std::function<PeerStatus()>& read);

 private:
  std::deque<SampledMetric> metrics_;
};

}  // namespace millrace::peers
