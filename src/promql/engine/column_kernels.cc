// Highway includes this file again for each instruction set.

#include "promql/engine/column_kernels.h"

#include "base/vector_targets.h"
#include "promql/engine/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "promql/engine/column_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace millrace::promql::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::ScalableTag<double>;

// Skips whole strides in which is_hit(the address of a vector) has no lane set. Four vectors share
// a branch.
template <typename IsHit>
HWY_INLINE size_t SkipMisses(const double* values, size_t from, size_t size, IsHit is_hit) {
  const Doubles d;
  const size_t lanes = hn::Lanes(d);
  for (; from + 4 * lanes <= size; from += 4 * lanes) {
    const double* const at = values + from;
    const auto hits = hn::Or(hn::Or(is_hit(at), is_hit(at + lanes)),
                             hn::Or(is_hit(at + 2 * lanes), is_hit(at + 3 * lanes)));
    if (!hn::AllFalse(d, hits)) break;
  }
  return from;
}

size_t NextAbsent(const double* values, size_t from, size_t size) {
  from = SkipMisses(values, from, size, [](const double* at) HWY_ATTR {
    const hn::RebindToUnsigned<Doubles> words;
    const auto bits = hn::BitCast(words, hn::LoadU(Doubles(), at));
    return hn::RebindMask(Doubles(), hn::Eq(bits, hn::Set(words, kStaleMarker)));
  });
  while (from < size && IsPresent(values[from])) ++from;
  return from;
}

size_t NextReset(const double* values, size_t from, size_t size) {
  from = SkipMisses(values, from, size, [](const double* at) HWY_ATTR {
    return hn::Lt(hn::LoadU(Doubles(), at), hn::LoadU(Doubles(), at - 1));
  });
  while (from < size && !(values[from] < values[from - 1])) ++from;
  return from;
}

bool HasNan(const double* values, size_t size) {
  size_t from = SkipMisses(values, 0, size, [](const double* at) HWY_ATTR {
    const auto some = hn::LoadU(Doubles(), at);
    return hn::Not(hn::Eq(some, some));
  });
  while (from < size && !std::isnan(values[from])) ++from;
  return from < size;
}

void FillColumn(double* column, size_t size, double value) {
  const Doubles d;
  const size_t lanes = hn::Lanes(d);
  const auto all = hn::Set(d, value);
  size_t i = 0;
  for (; i + 2 * lanes <= size; i += 2 * lanes) {
    hn::StoreU(all, d, column + i);
    hn::StoreU(all, d, column + i + lanes);
  }
  for (; i < size; ++i) column[i] = value;
}

size_t CountSlides(const SlidingWindow& window, size_t most) {
  const hn::ScalableTag<int64_t> d;
  const size_t lanes = hn::Lanes(d);
  const auto [after_start, after_end, start, end, step_ms] = window;
  size_t i = 0;
  if (most >= lanes) {
    HWY_ALIGN Timestamp firsts[hn::MaxLanes(d)];
    for (size_t lane = 0; lane < lanes; ++lane) firsts[lane] = start + (lane + 1) * step_ms;
    const auto width = hn::Set(d, end - start);
    const auto stride = hn::Set(d, lanes * step_ms);
    for (auto starts = hn::Load(d, firsts); i + lanes <= most; i += lanes) {
      const auto ends = hn::Add(starts, width);
      const auto one_at_start = hn::AndNot(hn::Gt(hn::LoadU(d, after_start + i), starts),
                                           hn::Gt(hn::LoadU(d, after_start + i + 1), starts));
      const auto one_at_end = hn::AndNot(hn::Gt(hn::LoadU(d, after_end + i), ends),
                                         hn::Gt(hn::LoadU(d, after_end + i + 1), ends));
      if (!hn::AllTrue(d, hn::And(one_at_start, one_at_end))) break;
      starts = hn::Add(starts, stride);
    }
  }
  for (; i < most; ++i) {
    const int64_t moved = static_cast<int64_t>(i + 1) * step_ms;
    if (after_start[i] > start + moved || after_start[i + 1] <= start + moved ||
        after_end[i] > end + moved || after_end[i + 1] <= end + moved) {
      break;
    }
  }
  return i;
}

void AddColumnCompensated(const double* values, double* sums, double* errors, size_t size) {
  const Doubles d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= size; i += hn::Lanes(d)) {
    const auto value = hn::LoadU(d, values + i);
    const auto before = hn::LoadU(d, sums + i);
    const auto sum_is_larger = hn::Ge(hn::Abs(before), hn::Abs(value));
    const auto larger = hn::IfThenElse(sum_is_larger, before, value);
    const auto smaller = hn::IfThenElse(sum_is_larger, value, before);
    const auto sum = hn::Add(before, value);
    const auto lost = hn::Add(hn::Sub(larger, sum), smaller);
    hn::StoreU(sum, d, sums + i);
    hn::StoreU(hn::Add(hn::LoadU(d, errors + i), lost), d, errors + i);
  }
  for (; i < size; ++i) AddCompensated(values[i], sums[i], errors[i]);
}

Magnitudes MagnitudesOf(const double* values, size_t size) {
  const Doubles d;
  const auto infinity = hn::Set(d, kInfinity);
  auto least = hn::Set(d, Magnitudes().min);
  auto most = hn::Zero(d);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= size; i += hn::Lanes(d)) {
    const auto magnitude = hn::Abs(hn::LoadU(d, values + i));
    const auto finite = hn::IfThenElseZero(hn::Lt(magnitude, infinity), magnitude);
    least = hn::Min(least, hn::IfThenElse(hn::Gt(finite, hn::Zero(d)), finite, infinity));
    most = hn::Max(most, finite);
  }
  Magnitudes found = {hn::GetLane(hn::MinOfLanes(d, least)), hn::GetLane(hn::MaxOfLanes(d, most))};
  for (; i < size; ++i) found.Add(values[i]);
  return found;
}

size_t RatesClampedAtZero(const RateColumns& windows, double* out, size_t size) {
  const Doubles d;
  const auto [firsts, lasts, factors, min_zero_distances] = windows;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= size; i += hn::Lanes(d)) {
    const auto first = hn::LoadU(d, firsts + i);
    const auto increase = hn::Sub(hn::LoadU(d, lasts + i), first);
    if (!hn::AllTrue(d, hn::Ge(first, hn::Mul(increase, hn::LoadU(d, min_zero_distances + i)))))
      break;
    hn::StoreU(hn::Mul(increase, hn::LoadU(d, factors + i)), d, out + i);
  }
  for (; i < size; ++i) {
    const double increase = lasts[i] - firsts[i];
    if (!(firsts[i] >= increase * min_zero_distances[i])) break;
    out[i] = increase * factors[i];
  }
  return i;
}

}  // namespace millrace::promql::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::promql {

HWY_EXPORT(NextAbsent);
HWY_EXPORT(NextReset);
HWY_EXPORT(HasNan);
HWY_EXPORT(FillColumn);
HWY_EXPORT(CountSlides);
HWY_EXPORT(AddColumnCompensated);
HWY_EXPORT(MagnitudesOf);
HWY_EXPORT(RatesClampedAtZero);

size_t NextAbsent(std::span<const double> values, size_t from) {
  return HWY_DYNAMIC_DISPATCH(NextAbsent)(values.data(), from, values.size());
}

size_t NextReset(std::span<const double> values, size_t from) {
  return HWY_DYNAMIC_DISPATCH(NextReset)(values.data(), from, values.size());
}

bool HasNan(std::span<const double> values) {
  return HWY_DYNAMIC_DISPATCH(HasNan)(values.data(), values.size());
}

void FillColumn(std::span<double> column, double value) {
  HWY_DYNAMIC_DISPATCH(FillColumn)(column.data(), column.size(), value);
}

size_t CountSlides(const SlidingWindow& window, size_t most) {
  return HWY_DYNAMIC_DISPATCH(CountSlides)(window, most);
}

void AddColumnCompensated(std::span<const double> values, double* sums, double* errors) {
  if (values.size() == 1) return AddCompensated(values[0], *sums, *errors);
  // Most counters stand still, and adding their rates changes nothing.
  if (values.empty() || (values[0] == 0 && IsConstant(values))) return;
  HWY_DYNAMIC_DISPATCH(AddColumnCompensated)(values.data(), sums, errors, values.size());
}

Magnitudes MagnitudesOf(std::span<const double> values) {
  return HWY_DYNAMIC_DISPATCH(MagnitudesOf)(values.data(), values.size());
}

size_t RatesClampedAtZero(const RateColumns& windows, std::span<double> out) {
  return HWY_DYNAMIC_DISPATCH(RatesClampedAtZero)(windows, out.data(), out.size());
}

}  // namespace millrace::promql
#endif
