#include "codec/column/histogram_column.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/status.h"
#include "codec/column/column.h"

namespace millrace::codec {
namespace {

enum class HistogramTag : uint8_t { kIntegers = 0, kFloats = 1 };

constexpr std::array kSides = {&Histogram::positive, &Histogram::negative};

uint64_t SpannedBuckets(const Buckets& side) {
  uint64_t total = 0;
  for (const BucketSpan& span : side.spans) total += span.length;
  return total;
}

bool SpansRise(const Buckets& side) {
  return side.spans.empty() || std::all_of(side.spans.begin() + 1, side.spans.end(),
                                           [](const BucketSpan& span) { return span.offset >= 0; });
}

// What an integer histogram's count should be, so that mostly zeros are stored in its place.
HistogramCount ExpectedCount(const Histogram& histogram) {
  if (histogram.is_float) return 0;
  HistogramCount total = histogram.zero_count;
  for (const auto side : kSides) {
    total =
        std::accumulate((histogram.*side).counts.begin(), (histogram.*side).counts.end(), total);
  }
  return total;
}

// The counts of one side, bucket by bucket. A bucket's column has a value for each histogram that
// has a bucket of that index, so it carries on where the layout changes.
class BucketColumns {
 public:
  // `layout_ends` has the last histogram of each run of one layout, the final run included.
  BucketColumns(std::span<const Histogram> histograms, Buckets Histogram::*side,
                std::span<const int64_t> layout_ends)
      : layout_ends_(layout_ends) {
    for (const int64_t end : layout_ends) {
      ForEachBucketIndex((histograms[end].*side).spans,
                         [&](int64_t index) { column_of_bucket_.push_back(index); });
      layout_starts_.push_back(column_of_bucket_.size());
    }
    std::vector<int64_t> indexes = column_of_bucket_;
    std::ranges::sort(indexes);
    indexes.erase(std::unique(indexes.begin(), indexes.end()), indexes.end());
    for (int64_t& bucket : column_of_bucket_) {
      bucket = std::ranges::lower_bound(indexes, bucket) - indexes.begin();
    }
    column_starts_.resize(indexes.size() + 1);
    ForEachBucket([&](size_t, size_t, size_t column) { ++column_starts_[column + 1]; });
    std::partial_sum(column_starts_.begin(), column_starts_.end(), column_starts_.begin());
    cells_.resize(column_starts_.back());
  }

  size_t size() const { return column_starts_.size() - 1; }
  std::span<HistogramCount> column(size_t i) {
    return {&cells_[column_starts_[i]], column_starts_[i + 1] - column_starts_[i]};
  }

  // Calls visit(histogram, bucket, cell) for each count.
  template <typename Visit>
  void ForEachCell(Visit visit) {
    std::vector<size_t> next = column_starts_;
    ForEachBucket([&](size_t histogram, size_t bucket, size_t column) {
      visit(histogram, bucket, cells_[next[column]++]);
    });
  }

 private:
  template <typename Visit>
  void ForEachBucket(Visit visit) const {
    int64_t histogram = 0;
    for (size_t layout = 0; layout < layout_ends_.size(); ++layout) {
      const size_t first = layout_starts_[layout];
      const size_t count = layout_starts_[layout + 1] - first;
      for (; histogram <= layout_ends_[layout]; ++histogram) {
        for (size_t i = 0; i < count; ++i) visit(histogram, i, column_of_bucket_[first + i]);
      }
    }
  }

  std::span<const int64_t> layout_ends_;
  std::vector<int64_t> column_of_bucket_;  // Layout after layout.
  std::vector<size_t> layout_starts_ = {0};
  std::vector<size_t> column_starts_;
  std::vector<HistogramCount> cells_;
};

void PutCounts(bool is_float, std::span<const HistogramCount> counts, ByteBuffer& out) {
  is_float ? PutFloatColumn(counts, out) : PutIntegerColumn(AsSigned(counts), out);
}

void ReadCounts(ByteReader& in, bool is_float, std::span<HistogramCount> out) {
  is_float ? ReadFloatColumn(in, out) : ReadIntegerColumn(in, AsWritableSigned(out));
}

void PutLayout(const Histogram& histogram, ByteBuffer& out) {
  PutSigned(out, histogram.schema);
  PutVarint(out, __builtin_bswap64(histogram.zero_threshold));
  PutVarint(out, histogram.custom_bounds.size());
  for (const FloatBits bound : histogram.custom_bounds) PutVarint(out, __builtin_bswap64(bound));
  for (const auto side : kSides) {
    PutVarint(out, (histogram.*side).spans.size());
    for (const BucketSpan& span : (histogram.*side).spans) {
      PutSigned(out, span.offset);
      PutVarint(out, span.length);
    }
  }
}

void ReadLayout(ByteReader& in, Histogram& histogram) {
  histogram.schema = static_cast<int32_t>(in.Signed());
  histogram.zero_threshold = __builtin_bswap64(in.Varint());
  histogram.custom_bounds.resize(in.Count());
  for (FloatBits& bound : histogram.custom_bounds) bound = __builtin_bswap64(in.Varint());
  for (const auto member : kSides) {
    Buckets& side = histogram.*member;
    side.spans.resize(in.Count());
    for (BucketSpan& span : side.spans) {
      span.offset = static_cast<int32_t>(in.Signed());
      span.length = static_cast<uint32_t>(in.Varint());
    }
    // Each bucket has a column to come, of a byte or more.
    const uint64_t buckets = SpannedBuckets(side);
    if (buckets > in.remaining()) return in.Fail();
    side.counts.assign(buckets, 0);
  }
  // Readers index tables by the schema, and custom bounds by the spans, so the layout must be
  // validated. With all counts zero, a histogram is valid exactly if its layout is.
  histogram.count = histogram.zero_count = histogram.sum = 0;
  if (histogram.schema > kMaxSchema || !NormalizeHistogram(histogram).ok()) in.Fail();
}

void ReadLayouts(ByteReader& in, std::span<const int64_t> layout_ends, std::span<Histogram> out) {
  size_t weight = 0;
  int64_t first = 0;
  for (const int64_t last : layout_ends) {
    ReadLayout(in, out[first]);
    weight += HistogramWeight(out[first]) * (last - first + 1);
    if (!in.ok() || (out.size() > 1 && weight > kMaxHistogramColumnWeight)) return in.Fail();
    std::fill(out.begin() + first + 1, out.begin() + last + 1, out[first]);
    first = last + 1;
  }
}

}  // namespace

size_t HistogramWeight(const Histogram& histogram) {
  size_t weight = histogram.custom_bounds.size();
  for (const auto side : kSides) {
    weight += (histogram.*side).spans.size() + (histogram.*side).counts.size();
  }
  return weight;
}

bool HasSoundSpans(const Histogram& histogram) {
  return std::ranges::all_of(kSides, [&](auto member) {
    const Buckets& side = histogram.*member;
    return SpansRise(side) && SpannedBuckets(side) == side.counts.size();
  });
}

void PutHistogramColumn(std::span<const Histogram> histograms, ByteBuffer& out) {
  MR_CHECK(histograms.size() <= kMaxColumnValues);
  if (histograms.empty()) return;
  const bool is_float = histograms[0].is_float;
  PutFixed(out, is_float ? HistogramTag::kFloats : HistogramTag::kIntegers);

  std::vector<int64_t> layout_ends;
  for (size_t i = 0; i + 1 < histograms.size(); ++i) {
    if (!HaveOneLayout(histograms[i], histograms[i + 1])) layout_ends.push_back(i);
  }
  PutPositions(layout_ends, out);
  layout_ends.push_back(histograms.size() - 1);
  for (const int64_t last : layout_ends) PutLayout(histograms[last], out);

  for (const auto side : kSides) {
    BucketColumns columns(histograms, side, layout_ends);
    columns.ForEachCell([&](size_t histogram, size_t bucket, HistogramCount& cell) {
      cell = (histograms[histogram].*side).counts[bucket];
    });
    for (size_t i = 0; i < columns.size(); ++i) PutCounts(is_float, columns.column(i), out);
  }

  ColumnArray<uint64_t> storage;
  const auto field = [&](uint64_t (*get)(const Histogram&)) {
    std::ranges::transform(histograms, storage.begin(), get);
    return std::span<const uint64_t>(storage.data(), histograms.size());
  };
  PutCounts(is_float, field([](const Histogram& h) { return h.zero_count; }), out);
  PutCounts(is_float, field([](const Histogram& h) { return h.count - ExpectedCount(h); }), out);
  PutFloatColumn(field([](const Histogram& h) { return h.sum; }), out);
  PutIntegerColumn(
      AsSigned(field([](const Histogram& h) { return static_cast<uint64_t>(h.reset_hint); })), out);
}

void ReadHistogramColumn(ByteReader& in, std::span<Histogram> out) {
  MR_CHECK(out.size() <= kMaxColumnValues);
  if (out.empty()) return;
  const auto tag = in.Fixed<HistogramTag>();
  if (tag != HistogramTag::kIntegers && tag != HistogramTag::kFloats) return in.Fail();
  const bool is_float = tag == HistogramTag::kFloats;

  ColumnArray<int64_t> ends;
  const size_t changes = ReadPositions(in, out.size() - 1, ends).size();
  ends[changes] = static_cast<int64_t>(out.size() - 1);
  const std::span<const int64_t> layout_ends(ends.data(), changes + 1);
  ReadLayouts(in, layout_ends, out);
  if (!in.ok()) return;

  for (const auto side : kSides) {
    BucketColumns columns(out, side, layout_ends);
    for (size_t i = 0; i < columns.size(); ++i) ReadCounts(in, is_float, columns.column(i));
    columns.ForEachCell([&](size_t histogram, size_t bucket, HistogramCount cell) {
      (out[histogram].*side).counts[bucket] = cell;
    });
  }

  std::array<ColumnArray<uint64_t>, 4> fields;
  auto& [zero_counts, counts, sums, hints] = fields;
  ReadCounts(in, is_float, {zero_counts.data(), out.size()});
  ReadCounts(in, is_float, {counts.data(), out.size()});
  ReadFloatColumn(in, {sums.data(), out.size()});
  ReadIntegerColumn(in, AsWritableSigned({hints.data(), out.size()}));
  if (!in.ok()) return;
  for (size_t i = 0; i < out.size(); ++i) {
    if (hints[i] > static_cast<uint64_t>(ResetHint::kGauge)) return in.Fail();
    out[i].is_float = is_float;
    out[i].reset_hint = static_cast<ResetHint>(hints[i]);
    out[i].zero_count = zero_counts[i];
    out[i].count = counts[i] + ExpectedCount(out[i]);
    out[i].sum = sums[i];
  }
}

}  // namespace millrace::codec
