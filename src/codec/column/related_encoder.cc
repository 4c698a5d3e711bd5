#include <algorithm>
#include <bit>

#include "codec/column/best_instructions.h"
#include "codec/column/related_column.h"
#include "codec/column/related_format.h"

namespace millrace::codec {
namespace {

constexpr size_t kRememberedColumns = 64;
// A column that is further back is seldom in the same page.
constexpr uint64_t kReachBytes = 24 << 10;
// The most columns that a read of one may have to decode.
constexpr size_t kMaxReads = 6;
constexpr size_t kUsualStartBytes = 3;
constexpr int kCostOfABit = 128;

template <size_t kSize>
void CentreOnMedian(std::array<float, kSize>& sketch) {
  // Of a sample. A count without branches is quicker than a selection.
  std::array<float, 16> sample;
  for (size_t i = 0; i < sample.size(); ++i)
    sample[i] = sketch[i * (kSize / sample.size()) + i % 2];
  std::array<int, sample.size()> below = {};
  for (const float other : sample) {
    for (size_t i = 0; i < sample.size(); ++i) below[i] += other < sample[i];
  }
  float median = -INFINITY;
  for (size_t i = 0; i < sample.size(); ++i)
    median = std::max(median, below[i] <= std::ssize(sample) / 2 ? sample[i] : -INFINITY);
  for (float& change : sketch) change -= median;
}

template <size_t kSize>
std::array<float, kSize> Difference(std::array<float, kSize> own,
                                    const std::array<float, kSize>& other, float sign) {
  for (size_t i = 0; i < kSize; ++i) own[i] -= sign * other[i];
  CentreOnMedian(own);
  return own;
}

// Roughly the bits that own - sign * other takes. A float's bits rise as its logarithm does.
template <size_t kSize>
int CostOfDifference(const std::array<float, kSize>& own, const std::array<float, kSize>& other,
                     float sign, float scale) {
  int cost = 0;
  for (size_t i = 0; i < kSize; ++i)
    cost += std::bit_cast<int32_t>(std::abs(own[i] - sign * other[i]) * scale + 0.5F) >> 16;
  return cost;
}

// Steps are stored apart by whether a relative changes, if that tells whether they are zero.
bool IsWorthSplitting(std::span<const int64_t> steps, const uint16_t* changes) {
  size_t changing = 0;
  size_t steps_with_change = 0;
  size_t steps_in_all = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    changing += changes[i];
    steps_with_change += changes[i] & (steps[i] != 0);
    steps_in_all += steps[i] != 0;
  }
  const size_t resting = steps.size() - changing;
  return 2 * (steps_in_all - steps_with_change) * changing < steps_with_change * resting;
}

void PutSplitSteps(std::span<int64_t> steps, const uint16_t* changes, ByteBuffer& out) {
  ColumnArray<int64_t> resting;
  size_t changing = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    resting[i - changing] = steps[changing] = steps[i];
    changing += changes[i];
  }
  PutIntegerColumn(steps.first(changing), out);
  PutIntegerColumn({resting.data(), steps.size() - changing}, out);
}

void PutAgainst(const Prediction& prediction, std::span<const FloatBits> values, size_t exponent,
                ByteBuffer& out) {
  const double scale = kPowersOfTen[exponent];
  ColumnArray<int64_t> steps;
  ColumnArray<int64_t> corrections;
  ColumnArray<int64_t> digits;
  uint64_t any_correction = 0;
  if (RoundSmallValues(values, scale, digits.data())) {
    any_correction = CorrectSmallValues(values, scale, digits.data(), corrections.data());
  } else {
    FindDigits(values, scale, digits.data());
    for (size_t i = 0; i < values.size(); ++i) {
      corrections[i] = static_cast<int64_t>(values[i] - DecimalBits(digits[i], scale));
      any_correction |= corrections[i];
    }
  }
  const auto rest = [&](size_t i) { return digits[i] - prediction.digits[i]; };
  steps[0] = static_cast<int64_t>(rest(0));
  for (size_t i = 1; i < values.size(); ++i) steps[i] = static_cast<int64_t>(rest(i) - rest(i - 1));
  const std::span<int64_t> later(&steps[1], values.size() - 1);
  const bool splits = IsWorthSplitting(later, &prediction.changes[1]);
  PutFixed<uint8_t>(
      out, exponent | (any_correction != 0 ? kHasCorrections : 0) | (splits ? kHasSplitSteps : 0));
  PutSigned(out, steps[0]);
  if (splits) {
    PutSplitSteps(later, &prediction.changes[1], out);
  } else {
    PutIntegerColumn(later, out);
  }
  if (any_correction != 0) PutIntegerColumn({corrections.data(), values.size()}, out);
}

}  // namespace

void PutRelatives(const Relatives& relatives, ByteBuffer& out) {
  unsigned uses = 0;
  for (size_t i = 0; i < relatives.size(); ++i)
    uses |= static_cast<unsigned>(relatives[i].use) << 2 * i;
  PutFixed(out, FloatTag::kRelated);
  PutFixed<uint8_t>(out, uses);
  for (const Relative& relative : relatives) {
    if (relative.use != RelativeUse::kNone) PutVarint(out, relative.column);
  }
}

void RelatedEncoder::Choice::Add(RelativeUse use, const Remembered& column) {
  values[count] = column.values;
  relatives[count++] = {use, column.id};
  reads += column.reads;
}

void RelatedEncoder::MakeSketch(Remembered& column) {
  if (std::exchange(column.is_sketched, true)) return;
  const std::span<const FloatBits> values = column.values;
  const size_t steps = values.size() - 1;
  const auto describe = [&](auto& sketch) {
    double before = FromBits(values[0]);
    for (size_t i = 0; i < sketch.size(); ++i) {
      const double value = FromBits(values[steps * (i + 1) / sketch.size()]);
      const double change = value - std::exchange(before, value);
      sketch[i] = std::abs(change) < 1e30 ? static_cast<float>(change) : 0;
    }
    CentreOnMedian(sketch);
  };
  describe(column.sketch);
  describe(column.fine);
  for (size_t i = 0; uint64_t & word : column.changes) {
    uint64_t bits = 0;
    for (const size_t end = std::min(steps, i + 64); i < end; ++i)
      bits = 2 * bits + (values[i] != values[i + 1]);
    word = bits;
  }
}

void RelatedEncoder::FindFamily(const Remembered& own) {
  family_.clear();
  for (size_t back = 1; back <= std::min(remembered_, kRememberedColumns - 1); ++back) {
    Remembered& other = ring_[(remembered_ - back) % kRememberedColumns];
    if (own.position - other.position > kReachBytes) break;
    if (other.family == own.family && other.values.size() == own.values.size() &&
        other.reads < kMaxReads) {
      family_.push_back(&other);
    }
  }
}

std::array<RelatedEncoder::Term, 3> RelatedEncoder::FindCandidates(const Sketch& rest, float scale,
                                                                   size_t reads) const {
  std::array<Term, 3> best;
  best.fill({CostOfDifference(rest, rest, 0, scale)});
  for (const Remembered* other : family_) {
    if (reads + other->reads > kMaxReads) continue;
    for (const float sign : {1.0F, -1.0F}) {
      Term term = {CostOfDifference(rest, other->sketch, sign, scale) +
                       static_cast<int>(other->reads) * kCostOfABit,
                   sign, other};
      if (term.cost >= best.back().cost) continue;
      for (Term& kept : best) {
        if (term.cost < kept.cost) std::swap(term, kept);
      }
    }
  }
  return best;
}

// Takes the column that leaves the least, for as long as that pays for naming it.
void RelatedEncoder::ChooseTerms(const Remembered& own, double scale, Choice& choice) const {
  const auto unit = static_cast<float>(scale);
  Sketch rest = own.sketch;
  FineSketch fine_rest = own.fine;
  while (choice.count < kMaxRelatives) {
    const std::array<Term, 3> candidates = FindCandidates(rest, unit, choice.reads);
    if (candidates[0].column == nullptr) return;
    Term best = {CostOfDifference(fine_rest, fine_rest, 0, unit) - 16 * kCostOfABit};
    for (Term term : candidates) {
      if (term.column == nullptr) break;
      const FineSketch left = Difference(fine_rest, term.column->fine, term.sign);
      term.cost = CostOfDifference(left, left, 0, unit) +
                  static_cast<int>(term.column->reads) * kCostOfABit;
      if (term.cost < best.cost) best = term;
    }
    if (best.column == nullptr) return;
    choice.Add(best.sign > 0 ? RelativeUse::kAdd : RelativeUse::kSubtract, *best.column);
    rest = Difference(rest, best.column->sketch, best.sign);
    fine_rest = Difference(fine_rest, best.column->fine, best.sign);
  }
}

void RelatedEncoder::ChooseChanges(const Remembered& own, Choice& choice) const {
  const auto count_differences = [&own](const Changes& other) {
    size_t count = 0;
    for (size_t i = 0; i < other.size(); ++i) count += std::popcount(own.changes[i] ^ other[i]);
    return count;
  };
  const size_t changes = count_differences({});
  const size_t steps = std::min(own.values.size() - 1, 64 * own.changes.size());
  size_t least = std::min(changes, steps - changes) / 4;
  const Remembered* best = nullptr;
  for (const Remembered* other : family_) {
    if (least == 0) break;
    if (const size_t count = count_differences(other->changes); count < least) {
      least = count;
      best = other;
    }
  }
  if (best != nullptr) choice.Add(RelativeUse::kChanges, *best);
}

Relatives RelatedEncoder::Put(const Column& column, ByteBuffer& out) {
  return WithBestInstructions([&] { return Relate(column, out); });
}

Relatives RelatedEncoder::Relate(const Column& column, ByteBuffer& out) {
  if (ring_.empty()) ring_.resize(kRememberedColumns);
  Remembered& own = ring_[remembered_ % kRememberedColumns];
  own.id = column.id;
  own.family = column.family;
  own.position = std::exchange(position_, position_ + column.bytes_alone);
  own.reads = 1;
  own.is_sketched = false;
  own.values.clear();
  own.values.append(column.values);
  FindFamily(own);
  ++remembered_;
  if (family_.empty() || column.values.size() < 2) return {};
  const std::optional<size_t> exponent = ChooseExponent(column.values);
  if (!exponent) return {};

  MakeSketch(own);
  for (Remembered* other : family_) MakeSketch(*other);
  Choice choice;
  ChooseTerms(own, kPowersOfTen[*exponent], choice);
  if (choice.count == 0) ChooseChanges(own, choice);
  if (choice.count == 0) return {};

  Prediction prediction(column.values.size());
  for (size_t i = 0; i < choice.count; ++i)
    prediction.Include(choice.relatives[i].use, choice.values[i], kPowersOfTen[*exponent]);
  const size_t start = out.size();
  PutAgainst(prediction, column.values, *exponent, out);
  const size_t bytes = out.size() - start + kUsualStartBytes + 2 * choice.count;
  // A small gain is not worth a slower read.
  if (bytes + bytes / 16 >= column.bytes_alone) {
    out.resize(start);
    return {};
  }
  own.reads = choice.reads;
  position_ = own.position + bytes;
  return choice.relatives;
}

size_t RelatedEncoder::memory_bytes() const {
  size_t bytes = ring_.size() * sizeof(Remembered);
  for (const Remembered& column : ring_) bytes += column.values.capacity() * sizeof(FloatBits);
  return bytes;
}

}  // namespace millrace::codec
