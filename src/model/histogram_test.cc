#include "model/histogram.h"

#include <cmath>

#include "base/testing/status_matchers.h"

namespace millrace::inline model {
namespace {

using HistogramEdit = void (*)(Histogram&);

// Buckets 0, 1 and 4, and -1 on the negative side.
Histogram Exponential() {
  return {.schema = 2,
          .zero_count = 1,
          .count = 11,
          .positive = {{{0, 2}, {2, 1}}, {2, 0, 3}},
          .negative = {{{-1, 1}}, {5}}};
}

Histogram CustomBuckets() {
  return {.schema = kCustomBucketsSchema,
          .count = 3,
          .positive = {{{1, 2}}, {1, 2}},
          .custom_bounds = {ToBits(-INFINITY), ToBits(1)}};
}

Histogram AsFloat(Histogram histogram) {
  histogram.is_float = true;
  histogram.count = ToBits(histogram.count);
  histogram.zero_count = ToBits(histogram.zero_count);
  for (Buckets* side : {&histogram.positive, &histogram.negative}) {
    for (HistogramCount& count : side->counts) count = ToBits(count);
  }
  return histogram;
}

Histogram Edited(Histogram histogram, HistogramEdit edit) {
  edit(histogram);
  return histogram;
}

void ExpectRefused(Histogram histogram, const char* cause, HistogramEdit edit) {
  edit(histogram);
  EXPECT_THAT(NormalizeHistogram(histogram), FailsWith(absl::StatusCode::kInvalidArgument, cause));
}

TEST(NormalizeHistogram, LeavesAValidOneAsItIs) {
  for (const Histogram& valid :
       {Histogram(), Exponential(), CustomBuckets(), AsFloat(Exponential()),
        Edited(Exponential(), [](Histogram& h) { h.sum = ToBits(NAN), h.count = 12; }),
        Edited(Exponential(),
               [](Histogram& h) {
                 h.positive.spans.push_back({3, 0});
               }),
        Edited(AsFloat(Exponential()), [](Histogram& h) { h.count = ToBits(0.5); })}) {
    Histogram normalized = valid;
    EXPECT_OK(NormalizeHistogram(normalized));
    EXPECT_TRUE(normalized == valid);
  }
}

TEST(NormalizeHistogram, RefusesBadExponentialBuckets) {
  const Histogram base = Exponential();
  ExpectRefused(base, "schema -5", [](Histogram& h) { h.schema = -5; });
  ExpectRefused(base, "schema 53", [](Histogram& h) { h.schema = 53; });
  ExpectRefused(base, "no custom bounds", [](Histogram& h) { h.custom_bounds = {0}; });
  ExpectRefused(base, "negative offset", [](Histogram& h) { h.positive.spans[1].offset = -1; });
  ExpectRefused(base, "need 1 buckets", [](Histogram& h) { h.negative.counts.clear(); });
  ExpectRefused(base, "32 bits", [](Histogram& h) { h.positive.spans[1].offset = INT32_MAX; });
  ExpectRefused(base, "negative count", [](Histogram& h) { h.negative.counts[0] = -1; });
  ExpectRefused(base, "count is 12", [](Histogram& h) { h.count = 12; });
  ExpectRefused(base, "count is 10", [](Histogram& h) { h.sum = ToBits(NAN), h.count = 10; });
  ExpectRefused(base, "64 bits", [](Histogram& h) { h.zero_count = UINT64_MAX; });

  const Histogram floats = AsFloat(base);
  ExpectRefused(floats, "negative count", [](Histogram& h) { h.positive.counts[0] = ToBits(-1); });
  ExpectRefused(floats, "is negative", [](Histogram& h) { h.count = ToBits(-1); });
  ExpectRefused(floats, "is negative", [](Histogram& h) { h.zero_count = ToBits(-1); });
}

TEST(NormalizeHistogram, RefusesBadCustomBuckets) {
  const Histogram base = CustomBuckets();
  ExpectRefused(base, "no zero bucket", [](Histogram& h) { h.zero_count = 1; });
  ExpectRefused(base, "no zero bucket", [](Histogram& h) { h.zero_threshold = ToBits(1); });
  ExpectRefused(base, "no negative side", [](Histogram& h) { h.negative.spans = {{0, 0}}; });
  ExpectRefused(base, "NaN or +Inf", [](Histogram& h) { h.custom_bounds[0] = ToBits(NAN); });
  ExpectRefused(base, "NaN or +Inf", [](Histogram& h) { h.custom_bounds[1] = ToBits(INFINITY); });
  ExpectRefused(base, "do not rise", [](Histogram& h) { h.custom_bounds[0] = ToBits(1); });
  ExpectRefused(base, "negative offset", [](Histogram& h) { h.positive.spans[0].offset = -1; });
  ExpectRefused(base, "too few", [](Histogram& h) { h.custom_bounds.pop_back(); });
}

TEST(NormalizeHistogram, ReducesAFineSchemaTo8) {
  // Buckets -2 to 2 and 7 become -1 to 1 and 4.
  const Histogram fine = {
      .schema = 9, .count = 63, .positive = {{{-2, 3}, {0, 2}, {4, 1}}, {1, 2, 4, 8, 16, 32}}};
  const Histogram coarse = {
      .schema = 8, .count = 63, .positive = {{{-1, 3}, {2, 1}}, {1, 6, 24, 32}}};
  const Histogram finest = Edited(fine, [](Histogram& h) { h.schema = 52; });
  const Histogram joined = {.schema = 8, .count = 63, .positive = {{{0, 2}}, {7, 56}}};
  for (auto [histogram, expected] :
       {std::pair{fine, coarse}, {AsFloat(fine), AsFloat(coarse)}, {finest, joined}}) {
    ASSERT_OK(NormalizeHistogram(histogram));
    EXPECT_TRUE(histogram == expected);
  }
}

void ExpectContinues(bool expected, std::initializer_list<HistogramEdit> edits) {
  for (const HistogramEdit& edit : edits) {
    SCOPED_TRACE(&edit - edits.begin());
    const Histogram next = Edited(Exponential(), edit);
    EXPECT_EQ(Continues(Exponential(), next), expected);
    EXPECT_EQ(Continues(AsFloat(Exponential()), AsFloat(next)), expected);
  }
}

TEST(HistogramCounter, ContinuesWhileNoCountFalls) {
  ExpectContinues(true, {
                            [](Histogram& h) { h.sum = ToBits(-1); },
                            [](Histogram& h) {
                              h.positive = {{{-1, 6}}, {1, 2, 0, 0, 1, 3}};
                            },
                            [](Histogram& h) {
                              h.positive = {{{0, 1}, {1, 0}, {2, 1}}, {2, 3}};
                            },
                            [](Histogram& h) { h = {.sum = kStaleMarker}; },
                        });
}

TEST(HistogramCounter, EndsAtALowerCountOrAnotherLayout) {
  ExpectContinues(false, {
                             [](Histogram& h) { h.count = 10; },
                             [](Histogram& h) { h.zero_count = 0; },
                             [](Histogram& h) {
                               h.positive.counts = {1, 9, 9};
                             },
                             [](Histogram& h) { h.positive.spans[1].offset = 3; },
                             [](Histogram& h) { h.negative = {}; },
                             [](Histogram& h) { h.schema = 1; },
                             [](Histogram& h) { h.zero_threshold = ToBits(1); },
                             [](Histogram& h) { h.reset_hint = ResetHint::kReset; },
                             [](Histogram& h) { h.reset_hint = ResetHint::kGauge; },
                         });
  EXPECT_FALSE(Continues(Exponential(), AsFloat(Exponential())));
  EXPECT_FALSE(Continues(CustomBuckets(), Edited(CustomBuckets(), [](Histogram& h) {
                           h.custom_bounds[1] = ToBits(2);
                         })));
}

TEST(HistogramCounter, FollowsAStaleMarkerOnlyWithAnother) {
  const Histogram stale = {.sum = kStaleMarker};
  EXPECT_TRUE(Continues(stale, stale));
  EXPECT_FALSE(Continues(stale, Histogram()));
}

}  // namespace
}  // namespace millrace::inline model
