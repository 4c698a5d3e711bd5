#include "codec/column/smoothing.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/bytes.h"
#include "codec/column/column_parts.h"

namespace millrace::codec {
namespace {

constexpr size_t kMinSmoothedSteps = 128;

// A float's bits rise as its logarithm does, by this much for each doubling.
constexpr int64_t kOneDoubling = 1 << 23;
int64_t LogOfSize(int64_t value) {
  return std::bit_cast<int32_t>(std::abs(static_cast<float>(value)) + 1);
}

}  // namespace

unsigned ChooseCarry(std::span<const int64_t> steps) {
  if (steps.size() < kMinSmoothedSteps) return 0;
  uint64_t singles = 0;
  uint64_t pairs = 0;
  for (size_t i = 1; i < steps.size(); ++i) {
    singles += AbsoluteValue(steps[i]);
    pairs += AbsoluteValue(WrappingAdd(steps[i - 1], steps[i]));
  }
  if (singles == 0) return 0;
  // For a part p, neighbouring steps have a correlation of -p / (1 + p^2).
  const double growth = static_cast<double>(pairs) / static_cast<double>(singles);
  const double against = std::min(1 - growth * growth / 2, 0.495);
  if (against < 0.2) return 0;
  return RoundToDigits(kWholeCarry * (1 - std::sqrt(1 - 4 * against * against)) / (2 * against));
}

bool SmoothSteps(std::span<int64_t> steps, unsigned carry) {
  int64_t saved = 0;
  int64_t error = 0;
  for (int64_t& step : steps) {
    error = WrappingAdd(step, CarriedPart(error, carry));
    saved += LogOfSize(step) - LogOfSize(error);
    step = error;
  }
  return saved > std::ssize(steps) * kOneDoubling / 32;
}

}  // namespace millrace::codec
