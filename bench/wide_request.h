#pragma once

#include <string>

#include "base/text.h"
#include "remote/testing/remote_v1.pb.h"

namespace millrace {

inline constexpr size_t kRequestMetrics = 20;

// 10,000 series with 60,000 labels: 100 targets, each with five series of each metric.
inline std::string WideRequest() {
  oracle::WriteRequest request;
  for (size_t i = 0; i < 10'000; ++i) {
    oracle::Series& series = *request.add_series();
    for (const auto& [name, value] :
         {std::pair<std::string, std::string>{
              "__name__", Cat("http_requests_", i / 5 % kRequestMetrics, "_total")},
          {"code", Cat(200 + i % 5)},
          {"datacenter", Cat("dc-", i / 100 % 5)},
          {"handler", Cat("/api/v1/resource/", i % 331)},
          {"instance", Cat("host-", i / 100, ".example.net:9100")},
          {"job", "api"}}) {
      oracle::Label& label = *series.add_labels();
      label.set_name(name);
      label.set_value(value);
    }
    oracle::Sample& sample = *series.add_samples();
    sample.set_time(1'700'000'000'000 + i / 100);
    sample.set_value(i % 3 * i);
  }
  return request.SerializeAsString();
}

}  // namespace millrace
