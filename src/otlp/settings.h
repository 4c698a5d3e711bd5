#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>

#include "base/mutex.h"

namespace millrace::otlp {

// The `otlp:` section of the config file. The keys and their defaults are Prometheus's.
struct Settings {
  // The two halves of translation_strategy.
  bool escapes_names = true;
  bool adds_suffixes = true;

  bool promote_all_resource_attributes = false;
  // Those to promote or, if all are promoted, those to leave out.
  std::set<std::string, std::less<>> listed_resource_attributes;
  bool keep_identifying_resource_attributes = false;
  bool convert_histograms_to_nhcb = false;
  bool promote_scope_metadata = false;
  bool label_name_underscore_sanitization = true;
  bool label_name_preserve_multiple_underscores = true;

  friend bool operator==(const Settings&, const Settings&) = default;
};

// The settings in force, which a reload replaces. Thread-safe.
class CurrentSettings {
 public:
  struct Version {
    Settings settings;
    uint64_t number = 0;  // Equal numbers mean equal settings.
  };

  void Set(const Settings& settings) {
    const MutexLock lock(mutex_);
    if (settings != current_->settings)
      current_ = std::make_shared<Version>(Version{settings, current_->number + 1});
  }
  std::shared_ptr<const Version> Get() const {
    const MutexLock lock(mutex_);
    return current_;
  }

 private:
  mutable Mutex mutex_;
  std::shared_ptr<const Version> current_ ABSL_GUARDED_BY(mutex_) = std::make_shared<Version>();
};

}  // namespace millrace::otlp
