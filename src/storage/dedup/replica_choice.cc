#include "storage/dedup/replica_choice.h"

#include <algorithm>
#include <queue>

namespace millrace::storage {
namespace {

constexpr uint64_t kMaxStep = kMaxRunStepMs;

// The time from sample `i` - 1 to sample `i`, or the largest number if either is missing.
uint64_t StepBefore(const SampleColumns& replica, size_t i) {
  const std::span<const Timestamp> times = replica.times();
  return i >= 1 && i < times.size() ? ElapsedMs(times[i - 1], times[i]) : UINT64_MAX;
}

// The scrape interval, as far as the neighbours of sample `i` show it.
uint64_t IntervalAt(const SampleColumns& replica, size_t i) {
  return std::min({StepBefore(replica, i), StepBefore(replica, i + 1), kMaxStep});
}

bool MissesNoScrape(uint64_t step, uint64_t interval) {
  return step <= std::min(interval + interval / 2, kMaxStep);
}

// The part of a run before it has settled, or the part after.
struct RunPart : ReplicaStretch {
  static constexpr Timestamp kSettled = kMinTime;
  static constexpr Timestamp kLone = kMaxTime;

  Timestamp rank;  // Lower is better: kSettled, kLone, or else the run's start time.
  bool ends_run;

  // The replicas lie in one array, in their order.
  bool Beats(const RunPart& other) const {
    return rank != other.rank ? rank < other.rank : replica < other.replica;
  }
  bool Holds(size_t i) const { return begin <= i && i < end; }
  // The times at which it may hide another replica's samples.
  TimeRange Reach() const {
    const uint64_t after = ends_run ? IntervalAt(*replica, end - 1) : StepBefore(*replica, end);
    return {SaturatingAdd(first(), -static_cast<int64_t>(IntervalAt(*replica, begin))),
            SaturatingAdd(last(), static_cast<int64_t>(after))};
  }
};

struct ReplicaRuns {
  std::vector<RunPart> parts;  // In time order.
  std::vector<size_t> markers;
};

// The end of the run that starts at `begin`.
size_t EndOfRun(const SampleColumns& replica, size_t begin) {
  uint64_t before = StepBefore(replica, begin);
  uint64_t step = StepBefore(replica, begin + 1);
  size_t end = begin + 1;
  for (; end < replica.size() && !replica.is_stale(end); ++end) {
    const uint64_t after = StepBefore(replica, end + 1);
    if (!MissesNoScrape(step, std::min({before, after, kMaxStep}))) break;
    before = step;
    step = after;
  }
  return end;
}

ReplicaRuns FindRuns(const SampleColumns& replica) {
  ReplicaRuns runs;
  for (size_t begin = 0; begin < replica.size();) {
    if (replica.is_stale(begin)) {
      runs.markers.push_back(begin++);
      continue;
    }
    const size_t end = EndOfRun(replica, begin);
    const Timestamp start = replica.times()[begin];
    const size_t settled =
        std::clamp(replica.CountBefore(SaturatingAdd(start, kSettlingMs)), begin + 1, end);
    runs.parts.push_back(
        {{&replica, begin, settled}, end - begin == 1 ? RunPart::kLone : start, settled == end});
    if (settled < end) runs.parts.push_back({{&replica, settled, end}, RunPart::kSettled, true});
    begin = end;
  }
  return runs;
}

// Whether `better` has a sample for the scrape that gave sample `i` of `part`.
bool Hides(const RunPart& better, const RunPart& part, size_t i) {
  const SampleColumns& other = *better.replica;
  const Timestamp time = part.replica->times()[i];
  const auto interval_with = [&](size_t neighbour) {
    return std::min(IntervalAt(*part.replica, i), IntervalAt(other, neighbour));
  };
  const size_t next = other.CountUpTo(time);
  if (better.Holds(next) && 2 * ElapsedMs(time, other.times()[next]) < interval_with(next)) {
    return true;
  }
  if (!better.Holds(next - 1)) return false;
  const uint64_t interval = interval_with(next - 1);
  const uint64_t since = ElapsedMs(other.times()[next - 1], time);
  if (since <= interval / 2) return true;
  // In a healthy pair, the newest sample is often the standby's, because the preferred replica's
  // next scrape is not yet due.
  if (part.ends_run && i + 1 == part.end && since < interval) return true;
  return (better.Holds(next) || !better.ends_run) &&
         MissesNoScrape(StepBefore(other, next), interval);
}

// Sets the flags of the samples of `wanted` that `better` hides. `wanted` lies in `part`.
void MarkHidden(const RunPart& better, const RunPart& part, const ReplicaStretch& wanted,
                std::span<uint8_t> hidden) {
  const SampleColumns& replica = *part.replica;
  const TimeRange reach = better.Reach();
  const size_t end = std::min(wanted.end, replica.CountUpTo(reach.max));
  for (size_t i = std::max(wanted.begin, replica.CountBefore(reach.min)); i < end;) {
    const Timestamp time = replica.times()[i];
    if (better.rank == RunPart::kSettled && better.first() <= time && time <= better.last()) {
      const size_t after = std::min(end, replica.CountUpTo(better.last()));
      std::ranges::fill(hidden.subspan(i - wanted.begin, after - i), 1);
      i = after;
    } else {
      if (Hides(better, part, i)) hidden[i - wanted.begin] = 1;
      ++i;
    }
  }
}

// Adds the samples of `part` inside `range` that no better run hides.
void AddVisible(const RunPart& part, std::span<const ReplicaRuns> all, TimeRange range,
                Buffer<uint8_t>& hidden, std::vector<ReplicaStretch>& out) {
  const SampleColumns& replica = *part.replica;
  if (!range.Overlaps({part.first(), part.last()})) return;
  const ReplicaStretch wanted = {&replica, std::max(part.begin, replica.CountBefore(range.min)),
                                 std::min(part.end, replica.CountUpTo(range.max))};
  if (wanted.begin >= wanted.end) return;
  hidden.assign(wanted.end - wanted.begin, 0);
  const TimeRange near = {SaturatingAdd(wanted.first(), -kMaxRunStepMs),
                          SaturatingAdd(wanted.last(), kMaxRunStepMs)};
  for (const ReplicaRuns& runs : all) {
    for (auto other = std::ranges::lower_bound(runs.parts, near.min, {}, &RunPart::last);
         other != runs.parts.end() && other->replica != &replica && other->first() <= near.max;
         ++other) {
      if (other->Beats(part)) MarkHidden(*other, part, wanted, hidden);
    }
  }
  const std::string_view flags(reinterpret_cast<const char*>(hidden.data()), hidden.size());
  for (size_t from = flags.find('\0'); from != std::string_view::npos;) {
    const size_t to = std::min(flags.find('\1', from), flags.size());
    out.push_back({&replica, wanted.begin + from, wanted.begin + to});
    from = flags.find('\0', to);
  }
}

// Whether the replica had the series at `time`, and had not missed two scrapes.
bool IsScrapingAt(const SampleColumns& replica, Timestamp time) {
  // Prometheus's default, for a replica that has too few samples to tell.
  constexpr uint64_t kAssumedIntervalMs = kMinuteMs;
  const size_t count = replica.CountUpTo(time);
  if (count == 0 || replica.is_stale(count - 1)) return false;
  const uint64_t step = StepBefore(replica, count - 1);
  return ElapsedMs(replica.times()[count - 1], time) <=
         2 * (step > kMaxStep ? kAssumedIntervalMs : step);
}

// Cuts stretches where they overlap. Of stale markers at one time, the first replica's stays.
std::vector<ReplicaStretch> InTimeOrder(std::vector<ReplicaStretch> stretches) {
  const auto is_later = [](const ReplicaStretch& a, const ReplicaStretch& b) {
    return a.first() != b.first() ? a.first() > b.first() : a.replica > b.replica;
  };
  std::priority_queue queue(is_later, std::move(stretches));
  std::vector<ReplicaStretch> ordered;
  while (!queue.empty()) {
    ReplicaStretch next = queue.top();
    queue.pop();
    if (!queue.empty() && queue.top().first() < next.last()) {
      const size_t cut = next.replica->CountUpTo(queue.top().first());
      queue.push({next.replica, cut, next.end});
      next.end = cut;
    }
    if (ordered.empty() || ordered.back().last() < next.first()) ordered.push_back(next);
  }
  return ordered;
}

// The newest live sample of any replica that is less than `interval` after `time`, or else `time`.
Timestamp LastHeardAfter(Timestamp time, int64_t interval,
                         std::span<const SampleColumns> replicas) {
  Timestamp heard = time;
  for (const SampleColumns& replica : replicas) {
    const size_t count = replica.CountBefore(SaturatingAdd(time, interval));
    if (count > 0 && !replica.is_stale(count - 1)) {
      heard = std::max(heard, replica.times()[count - 1]);
    }
  }
  return heard;
}

// A switch takes up to one and a half scrape intervals. A switch that has not happened yet counts
// too: if the standby's last sample is hidden, the series lasts as long as it would for the standby
// alone.
std::vector<ReplicaSwitch> FindSwitches(std::span<const ReplicaStretch> stretches,
                                        std::span<const SampleColumns> replicas) {
  const auto with_jitter = [](int64_t ms) { return ms + ms / 10; };
  std::vector<ReplicaSwitch> switches;
  for (size_t i = 0; i < stretches.size(); ++i) {
    const ReplicaStretch& from = stretches[i];
    if (from.replica->is_stale(from.begin)) continue;
    const auto interval = static_cast<int64_t>(IntervalAt(*from.replica, from.end - 1));
    const ReplicaStretch* to = i + 1 < stretches.size() ? &stretches[i + 1] : nullptr;
    if (to != nullptr && to->replica->is_stale(to->begin)) to = nullptr;
    const Timestamp next = to != nullptr ? to->first() : kMaxTime;
    if (to != nullptr && next <= SaturatingAdd(from.last(), with_jitter(interval * 3 / 2))) {
      if (to->replica != from.replica) switches.push_back({{from.last(), next}, interval});
    } else if (const Timestamp heard = LastHeardAfter(from.last(), interval, replicas);
               heard > from.last()) {
      const Timestamp end = SaturatingAdd(heard, with_jitter(interval) - 1);
      switches.push_back({{from.last(), std::min(end, next)}, interval});
    }
  }
  return switches;
}

// A counter's splice and a rate's extrapolation need the samples next to the range.
TimeRange RangeToChoose(TimeRange range) {
  return {SaturatingAdd(range.min, -kMaxRunStepMs), SaturatingAdd(range.max, 2 * kMaxRunStepMs)};
}

}  // namespace

ReplicaChoice ChooseSamples(std::span<const SampleColumns> replicas, TimeRange range) {
  const TimeRange wanted = RangeToChoose(range);
  std::vector<ReplicaRuns> runs;
  runs.reserve(replicas.size());
  for (const SampleColumns& replica : replicas) runs.push_back(FindRuns(replica));
  std::vector<ReplicaStretch> stretches;
  Buffer<uint8_t> hidden;
  for (size_t r = 0; r < replicas.size(); ++r) {
    for (const RunPart& part : runs[r].parts) AddVisible(part, runs, wanted, hidden, stretches);
    for (const size_t marker : runs[r].markers) {
      const Timestamp time = replicas[r].times()[marker];
      const auto has_series = [time](const SampleColumns& one) { return IsScrapingAt(one, time); };
      if (wanted.Contains(time) && std::ranges::none_of(replicas, has_series)) {
        stretches.push_back({&replicas[r], marker, marker + 1});
      }
    }
  }
  ReplicaChoice choice = {.stretches = InTimeOrder(std::move(stretches))};
  choice.switches = FindSwitches(choice.stretches, replicas);
  return choice;
}

// A run that ends exactly with the range is not enough: a switch there bears on a rate.
bool SuppliesAll(const SampleColumns& first, TimeRange range) {
  const auto covers_range = [&](const RunPart& part) {
    return part.rank == RunPart::kSettled && part.first() <= RangeToChoose(range).min &&
           part.last() > range.max;
  };
  return std::ranges::any_of(FindRuns(first).parts, covers_range);
}

}  // namespace millrace::storage
