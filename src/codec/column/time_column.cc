#include "codec/column/time_column.h"

#include <algorithm>
#include <bit>

#include "codec/column/column.h"
#include "codec/column/column_parts.h"

namespace millrace::codec {
namespace {

constexpr size_t kMinGridTimes = 32;
constexpr size_t kProbedSteps = 16;
constexpr uint64_t kMaxGridMs = uint64_t{1} << 50;

// The usual step. It is 0 if most steps are far from that, or exactly that, since differences then
// cost next to nothing.
int64_t StepOfJitteredTimes(std::span<const Timestamp> times) {
  std::array<int64_t, kProbedSteps> steps;
  for (size_t i = 0; i < steps.size(); ++i) {
    const size_t at = (times.size() - 1) * i / steps.size();
    steps[i] = times[at + 1] - times[at];
  }
  const int64_t usual = EstimateCentre(steps);
  const auto most_are_within = [&](int64_t distance) {
    const auto is_near = [&](int64_t step) { return std::abs(step - usual) <= distance; };
    return std::ranges::count_if(steps, is_near) * 4 >= std::ssize(steps) * 3;
  };
  return most_are_within(usual / 4) && !most_are_within(0) ? usual : 0;
}

// Without the gaps. Jitter cancels out in it, so it can count the slots of a long gap.
double MeanStep(std::span<const Timestamp> times, int64_t usual) {
  int64_t sum = usual;
  int64_t count = 1;
  for (size_t i = 1; i < times.size(); ++i) {
    const int64_t step = times[i] - times[i - 1];
    const bool is_usual = std::abs(step - usual) <= usual / 2;
    sum += is_usual ? step : 0;
    count += is_usual;
  }
  return static_cast<double>(sum) / static_cast<double>(count);
}

// Numbers the slots, and returns the step that fits them. Schedules are mostly of whole seconds.
int64_t FitSlots(std::span<const Timestamp> times, int64_t usual, std::span<int64_t> slots) {
  const double per_ms = 1 / MeanStep(times, usual);
  slots[0] = 0;
  for (size_t i = 1; i < times.size(); ++i)
    slots[i] = slots[i - 1] + RoundToDigits(static_cast<double>(times[i] - times[i - 1]) * per_ms);
  const auto count = static_cast<double>(slots.back());
  const double step = static_cast<double>(times.back() - times[0]) / count;
  const int64_t whole = RoundToDigits(step / kSecondMs) * kSecondMs;
  const bool is_whole = std::abs(step - static_cast<double>(whole)) * count < step / 2;
  return is_whole ? whole : RoundToDigits(step);
}

// Whether the jitter is smaller than its differences, as it is unless the schedule drifts.
bool KeepsToSchedule(std::span<const int64_t> offsets) {
  int64_t sum = 0;
  for (const int64_t offset : offsets) sum = WrappingAdd(sum, WrappingSub(offset, offsets[0]));
  const int64_t centre = WrappingAdd(offsets[0], sum / std::ssize(offsets));
  uint64_t spread = 0;
  uint64_t change = 0;
  for (size_t i = 1; i < offsets.size(); ++i) {
    spread += AbsoluteValue(WrappingSub(offsets[i], centre));
    change += AbsoluteValue(WrappingSub(offsets[i], offsets[i - 1]));
  }
  return spread + spread / 8 < change;
}

bool PutIfOnGrid(std::span<const Timestamp> times, ByteBuffer& out) {
  if (times.size() < kMinGridTimes ||
      static_cast<uint64_t>(WrappingSub(times.back(), times[0])) > kMaxGridMs) {
    return false;
  }
  const int64_t usual = StepOfJitteredTimes(times);
  if (usual == 0) return false;
  ColumnArray<int64_t> slots;
  ColumnArray<int64_t> offsets;
  const int64_t step = FitSlots(times, usual, {slots.data(), times.size()});
  for (size_t i = 0; i < times.size(); ++i) offsets[i] = WrappingSub(times[i], slots[i] * step);
  if (!KeepsToSchedule({offsets.data(), times.size()})) return false;
  PutFixed(out, IntegerTag::kGrid);
  PutVarint(out, step);
  PutIntegerColumn({slots.data(), times.size()}, out);
  PutUnorderedColumn({offsets.data(), times.size()}, out);
  return true;
}

}  // namespace

void PutTimeColumn(std::span<const Timestamp> times, ByteBuffer& out) {
  if (!PutIfOnGrid(times, out)) PutIntegerColumn(times, out);
}

}  // namespace millrace::codec
