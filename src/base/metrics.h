#pragma once

// Millrace's own metrics. A server makes one MetricRegistry and passes it down. An instrument is
// listed there for as long as it lives, so the registry must outlive it. Given a null registry, it
// counts and is listed nowhere.
// Thread-safe. An update is an atomic add or two, so count once a batch, not once a sample.

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/mutex.h"

namespace millrace::inline base {

// Instruments of one name are one family, and differ in their labels.
struct MetricName {
  std::string name;
  std::string help;
  std::vector<std::pair<std::string, std::string>> labels;
};

class MetricRegistry;

// Keeps an instrument on the page. Its owner's last member, so that it ends first.
class MetricListing {
 public:
  // Appends the sample lines. `labels` is empty, or as in a="b",c="d".
  using Writer =
      std::function<void(std::string_view name, std::string_view labels, std::string& page)>;

  MetricListing(MetricRegistry* registry, MetricName name, std::string_view type, Writer write);
  ~MetricListing();
  MetricListing(const MetricListing&) = delete;
  MetricListing& operator=(const MetricListing&) = delete;

 private:
  friend class MetricRegistry;

  MetricRegistry* const registry_;
  const std::string name_;
  const std::string heading_;
  const Writer write_;
  std::string labels_;
};

class MetricRegistry {
 public:
  // All instruments in Prometheus's text format, by name.
  std::string Format() const;

 private:
  friend class MetricListing;

  mutable Mutex mutex_;
  std::vector<const MetricListing*> listed_ ABSL_GUARDED_BY(mutex_);  // By name, then by labels.
};

class CounterMetric {
 public:
  CounterMetric(MetricRegistry* registry, MetricName name);

  void Add(uint64_t count = 1) { count_.fetch_add(count, std::memory_order_relaxed); }
  uint64_t value() const { return count_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> count_ = 0;
  MetricListing listing_;
};

// A value that is kept elsewhere, and read at each scrape. It is a counter if its name ends in
// _total. `read` must be quick, and may not make or end an instrument.
class SampledMetric {
 public:
  SampledMetric(MetricRegistry* registry, const MetricName& name, std::function<double()> read);

 private:
  MetricListing listing_;
};

// A histogram of durations, in seconds.
class LatencyMetric {
 public:
  LatencyMetric(MetricRegistry* registry, MetricName name);

  void Observe(std::chrono::nanoseconds duration);
  void ObserveSince(std::chrono::steady_clock::time_point start) {
    Observe(std::chrono::steady_clock::now() - start);
  }

 private:
  static constexpr std::array kBounds = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01,
                                         0.025,  0.05,    0.1,    0.25,  0.5,    1.0,   2.5,
                                         5.0,    10.0,    30.0,   120.0, 600.0};

  void Write(std::string_view name, std::string_view labels, std::string& page) const;

  std::array<std::atomic<uint64_t>, kBounds.size() + 1> counts_ = {};
  std::atomic<uint64_t> total_ns_ = 0;
  MetricListing listing_;
};

}  // namespace millrace::inline base
