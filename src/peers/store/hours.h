#pragma once

// Hours are numbered from the Unix epoch.

#include <map>

#include "model/time.h"

namespace millrace::peers {

using Hour = int64_t;
using HourRange = TimeRange;

constexpr Hour HourOf(Timestamp time) { return FloorDivide(time, kHourMs); }
inline constexpr HourRange kAllHours = {HourOf(kMinTime), HourOf(kMaxTime)};

constexpr HourRange HoursOf(TimeRange times) {
  return times.empty() ? times : HourRange{HourOf(times.min), HourOf(times.max)};
}

// `hours` is not empty, and lies inside kAllHours.
constexpr TimeRange TimesOf(HourRange hours) {
  return {hours.min == kAllHours.min ? kMinTime : hours.min * kHourMs,
          hours.max == kAllHours.max ? kMaxTime : (hours.max + 1) * kHourMs - 1};
}

// A set of hours, kept as runs.
class HourSet {
 public:
  void Add(HourRange hours) {
    hours = hours.Intersect(kAllHours);
    if (hours.empty()) return;
    for (auto run = runs_.lower_bound(hours.min - 1);
         run != runs_.end() && run->second <= hours.max + 1; run = runs_.erase(run))
      hours.Extend({run->second, run->first});
    runs_[hours.max] = hours.min;
  }
  void Add(const HourSet& other) {
    other.ForEachRun([this](HourRange run) { Add(run); });
  }
  // `hours` lies inside one run.
  void Remove(HourRange hours) {
    const auto found = runs_.lower_bound(hours.max);
    const HourRange run = {found->second, found->first};
    runs_.erase(found);
    Add({run.min, hours.min - 1});
    Add({hours.max + 1, run.max});
  }

  // The last run that lies in `bounds`, cut to them. Empty if there is none.
  HourRange LastIn(HourRange bounds) const {
    auto run = runs_.lower_bound(bounds.max);
    if (run == runs_.end() || run->second > bounds.max) {
      if (run == runs_.begin()) return HourRange::Empty();
      --run;
    }
    return bounds.Intersect({run->second, run->first});
  }

  size_t run_count() const { return runs_.size(); }
  template <typename Visit>
  void ForEachRun(Visit visit) const {
    for (const auto& [last, first] : runs_) visit(HourRange{first, last});
  }

 private:
  std::map<Hour, Hour> runs_;  // From each one's last hour to its first.
};

}  // namespace millrace::peers
