#include "base/metrics.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <tuple>

#include "base/exposition_text.h"
#include "base/text.h"

namespace millrace::inline base {
namespace {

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

MetricListing::MetricListing(MetricRegistry* registry, MetricName name, std::string_view type,
                             Writer write)
    : registry_(registry),
      name_(std::move(name.name)),
      heading_(Cat("# HELP ", name_, " ", name.help, "\n# TYPE ", name_, " ", type, "\n")),
      write_(std::move(write)) {
  if (registry_ == nullptr) return;
  for (const auto& [label, value] : name.labels)
    labels_ += Cat(labels_.empty() ? "" : ",", label, "=", ExpositionQuote(value));
  const auto order = [](const MetricListing* one) { return std::tie(one->name_, one->labels_); };
  const MutexLock lock(registry_->mutex_);
  const auto place = std::ranges::upper_bound(registry_->listed_, order(this), {}, order);
  registry_->listed_.insert(place, this);
}

MetricListing::~MetricListing() {
  if (registry_ == nullptr) return;
  const MutexLock lock(registry_->mutex_);
  std::erase(registry_->listed_, this);
}

CounterMetric::CounterMetric(MetricRegistry* registry, MetricName name)
    : listing_(registry, std::move(name), "counter",
               [this](std::string_view family, std::string_view labels, std::string& page) {
                 AppendSample(family, labels, Cat(value()), page);
               }) {}

SampledMetric::SampledMetric(MetricRegistry* registry, const MetricName& name,
                             std::function<double()> read)
    : listing_(registry, name, name.name.ends_with("_total") ? "counter" : "gauge",
               [read = std::move(read)](std::string_view family, std::string_view labels,
                                        std::string& page) {
                 AppendSample(family, labels, ShortestDecimal(read()), page);
               }) {}

LatencyMetric::LatencyMetric(MetricRegistry* registry, MetricName name)
    : listing_(registry, std::move(name), "histogram",
               std::bind_front(&LatencyMetric::Write, this)) {}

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

std::string MetricRegistry::Format() const {
  const MutexLock lock(mutex_);
  std::string page;
  std::string_view family;
  for (const MetricListing* metric : listed_) {
    if (std::exchange(family, metric->name_) != metric->name_) page += metric->heading_;
    metric->write_(metric->name_, metric->labels_, page);
  }
  return page;
}

}  // namespace millrace::inline base
