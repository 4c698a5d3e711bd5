#include "model/histogram.h"

#include <cmath>
#include <limits>

#include "base/text.h"

namespace millrace::inline model {
namespace {

constexpr int32_t kMaxReducibleSchema = 52;

// Visits buckets with their indices. The spans must agree with the counts.
class BucketWalk {
 public:
  explicit BucketWalk(const Buckets& buckets) : buckets_(buckets) { EnterSpan(); }

  bool done() const { return position_ == buckets_.counts.size(); }
  int64_t index() const { return index_; }
  HistogramCount count() const { return buckets_.counts[position_]; }
  void Next() {
    ++position_;
    ++index_;
    --left_in_span_;
    EnterSpan();
  }

 private:
  void EnterSpan() {
    for (; left_in_span_ == 0 && next_span_ < buckets_.spans.size(); ++next_span_) {
      index_ += buckets_.spans[next_span_].offset;
      left_in_span_ = buckets_.spans[next_span_].length;
    }
  }

  const Buckets& buckets_;
  size_t position_ = 0;
  size_t next_span_ = 0;
  uint32_t left_in_span_ = 0;
  int64_t index_ = 0;
};

absl::Status InvalidHistogram(std::string_view cause) {
  return absl::InvalidArgumentError(Cat("invalid histogram: ", cause));
}

bool IsLower(bool is_float, HistogramCount a, HistogramCount b) {
  return is_float ? FromBits(a) < FromBits(b) : a < b;
}

absl::Status CheckSide(const Buckets& side, bool is_float, std::string_view name) {
  uint64_t spanned = 0;
  int64_t end = 0;
  for (size_t i = 0; i < side.spans.size(); ++i) {
    if (i > 0 && side.spans[i].offset < 0) {
      return InvalidHistogram(Cat(name, " span ", i + 1, " has a negative offset"));
    }
    spanned += side.spans[i].length;
    end += int64_t{side.spans[i].offset} + side.spans[i].length;
  }
  if (spanned != side.counts.size()) {
    return InvalidHistogram(
        Cat("the ", name, " spans need ", spanned, " buckets, but there are ", side.counts.size()));
  }
  // With the last index in range, the gap between any two buckets must fit an offset too.
  const int64_t first = side.spans.empty() ? 0 : std::min(side.spans[0].offset, 0);
  if (end - first > std::numeric_limits<int32_t>::max()) {
    return InvalidHistogram(Cat("the ", name, " bucket indices do not fit 32 bits"));
  }
  for (const HistogramCount count : side.counts) {
    if (is_float ? FromBits(count) < 0 : static_cast<int64_t>(count) < 0) {
      return InvalidHistogram(Cat("a ", name, " bucket has a negative count"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckCustomBuckets(const Histogram& histogram) {
  const bool has_zeros =
      histogram.is_float ? FromBits(histogram.zero_count) != 0 : histogram.zero_count != 0;
  if (has_zeros || FromBits(histogram.zero_threshold) != 0 || !histogram.negative.spans.empty()) {
    return InvalidHistogram("custom buckets allow no zero bucket and no negative side");
  }
  const std::vector<FloatBits>& bounds = histogram.custom_bounds;
  for (size_t i = 0; i < bounds.size(); ++i) {
    const double bound = FromBits(bounds[i]);
    if (std::isnan(bound) || bound == std::numeric_limits<double>::infinity()) {
      return InvalidHistogram("a custom bound is NaN or +Inf");
    }
    if (i > 0 && bound <= FromBits(bounds[i - 1])) {
      return InvalidHistogram("the custom bounds do not rise");
    }
  }
  uint64_t end = 0;
  for (const BucketSpan& span : histogram.positive.spans) {
    if (span.offset < 0) return InvalidHistogram("a custom span has a negative offset");
    end += uint64_t{span.length} + span.offset;
  }
  if (end > bounds.size() + 1) {
    return InvalidHistogram(Cat(bounds.size(), " custom bounds are too few for ", end, " buckets"));
  }
  return absl::OkStatus();
}

absl::Status CheckTotal(const Histogram& histogram) {
  if (histogram.is_float) {
    if (FromBits(histogram.count) < 0 || FromBits(histogram.zero_count) < 0) {
      return InvalidHistogram("the count or the zero count is negative");
    }
    return absl::OkStatus();
  }
  uint64_t total = histogram.zero_count;
  for (const Buckets* side : {&histogram.positive, &histogram.negative}) {
    for (const HistogramCount count : side->counts) {
      if (__builtin_add_overflow(total, count, &total)) {
        return InvalidHistogram("the buckets' total does not fit 64 bits");
      }
    }
  }
  // An observed NaN is counted, but lands in no bucket.
  if (std::isnan(FromBits(histogram.sum)) ? total <= histogram.count : total == histogram.count) {
    return absl::OkStatus();
  }
  return InvalidHistogram(
      Cat("the buckets hold ", total, " observations, but the count is ", histogram.count));
}

// Lowers the resolution by merging each 2^halvings neighbouring buckets into one.
Buckets Coarsen(const Buckets& fine, bool is_float, int halvings) {
  Buckets coarse;
  int64_t end = 0;
  for (BucketWalk walk(fine); !walk.done(); walk.Next()) {
    const int64_t index = ((walk.index() - 1) >> halvings) + 1;
    if (!coarse.counts.empty() && index < end) {
      HistogramCount& joined = coarse.counts.back();
      joined = is_float ? ToBits(FromBits(joined) + FromBits(walk.count())) : joined + walk.count();
      continue;
    }
    if (coarse.spans.empty() || index > end) {
      coarse.spans.push_back({static_cast<int32_t>(index - end), 0});
    }
    ++coarse.spans.back().length;
    coarse.counts.push_back(walk.count());
    end = index + 1;
  }
  return coarse;
}

bool NoBucketIsLower(const Buckets& previous, const Buckets& next, bool is_float) {
  BucketWalk after(next);
  for (BucketWalk before(previous); !before.done(); before.Next()) {
    while (!after.done() && after.index() < before.index()) after.Next();
    const bool present = !after.done() && after.index() == before.index();
    if (IsLower(is_float, present ? after.count() : 0, before.count())) return false;
  }
  return true;
}

}  // namespace

absl::Status NormalizeHistogram(Histogram& histogram) {
  if (histogram.schema == kCustomBucketsSchema) {
    MR_TRY(CheckCustomBuckets(histogram));
  } else if (histogram.schema < kMinSchema || histogram.schema > kMaxReducibleSchema) {
    return InvalidHistogram(Cat("schema ", histogram.schema, " is not -53 or from -4 to 52"));
  } else if (!histogram.custom_bounds.empty()) {
    return InvalidHistogram("an exponential schema allows no custom bounds");
  }
  MR_TRY(CheckSide(histogram.positive, histogram.is_float, "positive"));
  MR_TRY(CheckSide(histogram.negative, histogram.is_float, "negative"));
  MR_TRY(CheckTotal(histogram));
  if (const int halvings = histogram.schema - kMaxSchema; halvings > 0) {
    histogram.positive = Coarsen(histogram.positive, histogram.is_float, halvings);
    histogram.negative = Coarsen(histogram.negative, histogram.is_float, halvings);
    histogram.schema = kMaxSchema;
  }
  return absl::OkStatus();
}

bool Continues(const Histogram& previous, const Histogram& next) {
  const bool is_float = next.is_float;
  if (previous.is_float != is_float || previous.reset_hint == ResetHint::kGauge ||
      next.reset_hint == ResetHint::kGauge || next.reset_hint == ResetHint::kReset) {
    return false;
  }
  if (next.is_stale() || previous.is_stale()) return next.is_stale();
  return previous.schema == next.schema && previous.zero_threshold == next.zero_threshold &&
         previous.custom_bounds == next.custom_bounds &&
         !IsLower(is_float, next.count, previous.count) &&
         !IsLower(is_float, next.zero_count, previous.zero_count) &&
         NoBucketIsLower(previous.positive, next.positive, is_float) &&
         NoBucketIsLower(previous.negative, next.negative, is_float);
}

}  // namespace millrace::inline model
