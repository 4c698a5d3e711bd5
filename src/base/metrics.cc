#include "base/metrics.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <mutex>
#include <tuple>

#include "base/exposition_text.h"
#include "base/text.h"

namespace millrace::inline base {
namespace {

struct ListedMetric {
  std::string name;
  std::string labels;
  std::string heading;
  MetricListing::Writer write;
  const MetricListing* owner;
};

struct MetricRegistry {
  std::mutex mutex;
  std::vector<ListedMetric> listed;  // By name, and then by labels.
};

// Never destroyed, since static instruments end in any order.
MetricRegistry& Registry() {
  static auto* const kRegistry = new MetricRegistry;
  return *kRegistry;
}

std::string ShortestDecimal(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  std::array<char, 32> text;
  return {text.data(),
          std::to_chars(text.begin(), text.end(), value, std::chars_format::general).ptr};
}

void AppendSample(std::string_view name, std::string_view labels, std::string_view value,
                  std::string& page) {
  page += labels.empty() ? Cat(name, " ", value, "\n") : Cat(name, "{", labels, "} ", value, "\n");
}

}  // namespace

MetricListing::MetricListing(MetricName name, std::string_view type, Writer write) {
  std::string labels;
  for (const auto& [label, value] : name.labels) {
    labels += Cat(labels.empty() ? "" : ",", label, "=", ExpositionQuote(value));
  }
  std::string heading =
      Cat("# HELP ", name.name, " ", name.help, "\n# TYPE ", name.name, " ", type, "\n");
  ListedMetric metric = {std::move(name.name), labels, std::move(heading), std::move(write), this};

  const std::lock_guard lock(Registry().mutex);
  std::vector<ListedMetric>& listed = Registry().listed;
  const auto order = [](const ListedMetric& entry) { return std::tie(entry.name, entry.labels); };
  const auto place = std::ranges::upper_bound(listed, order(metric), {}, order);
  listed.insert(place, std::move(metric));
}

MetricListing::~MetricListing() {
  const std::lock_guard lock(Registry().mutex);
  std::erase_if(Registry().listed,
                [this](const ListedMetric& entry) { return entry.owner == this; });
}

CounterMetric::CounterMetric(MetricName name)
    : listing_(std::move(name), "counter",
               [this](std::string_view family, std::string_view labels, std::string& page) {
                 AppendSample(family, labels, Cat(value()), page);
               }) {}

SampledMetric::SampledMetric(const MetricName& name, std::function<double()> read)
    : listing_(name, name.name.ends_with("_total") ? "counter" : "gauge",
               [read = std::move(read)](std::string_view family, std::string_view labels,
                                        std::string& page) {
                 AppendSample(family, labels, ShortestDecimal(read()), page);
               }) {}

LatencyMetric::LatencyMetric(MetricName name)
    : listing_(std::move(name), "histogram", std::bind_front(&LatencyMetric::Write, this)) {}

void LatencyMetric::Observe(std::chrono::nanoseconds duration) {
  const double seconds = std::chrono::duration<double>(duration).count();
  const size_t bucket = std::ranges::lower_bound(kBounds, seconds) - kBounds.begin();
  counts_[bucket].fetch_add(1, std::memory_order_relaxed);
  total_ns_.fetch_add(duration.count(), std::memory_order_relaxed);
}

void LatencyMetric::Write(std::string_view name, std::string_view labels, std::string& page) const {
  uint64_t count = 0;
  for (size_t bucket = 0; bucket < counts_.size(); ++bucket) {
    count += counts_[bucket].load(std::memory_order_relaxed);
    const std::string bound = bucket < kBounds.size() ? ShortestDecimal(kBounds[bucket]) : "+Inf";
    AppendSample(Cat(name, "_bucket"), Cat(labels, labels.empty() ? "" : ",", "le=\"", bound, "\""),
                 Cat(count), page);
  }
  AppendSample(Cat(name, "_sum"), labels, ShortestDecimal(static_cast<double>(total_ns_) / 1e9),
               page);
  AppendSample(Cat(name, "_count"), labels, Cat(count), page);
}

std::string FormatOwnMetrics() {
  const std::lock_guard lock(Registry().mutex);
  std::string page;
  std::string_view family;
  for (const ListedMetric& metric : Registry().listed) {
    if (std::exchange(family, metric.name) != metric.name) page += metric.heading;
    metric.write(metric.name, metric.labels, page);
  }
  return page;
}

}  // namespace millrace::inline base
