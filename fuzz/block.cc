// Millrace's blocks. An input that starts as a block does is one, and has its checksums put right.
// Any other is a column: a byte for its type, a varint for its length, and its encoding.

#include "block/block.h"

#include "base/crc32c.h"
#include "base/text.h"
#include "block/block_cache.h"
#include "block/block_reader.h"
#include "codec/column/column.h"
#include "codec/column/histogram_column.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/stores.h"
#include "fuzz/target.h"
#include "io/files.h"
#include "io/testing/sim_file_system.h"

namespace millrace {
namespace {

enum SeedColumn : uint8_t { kIntegerSeed, kFloatSeed, kHistogramSeed, kSeedColumnTypes };

template <typename T>
void CheckColumn(ByteReader in, size_t length, void (*read)(ByteReader&, std::span<T>),
                 void (*put)(std::span<const T>, ByteBuffer&)) {
  std::vector<T> values(length);
  read(in, values);
  if (!in.ok()) return;
  ByteBuffer encoded;
  put(values, encoded);
  const ExactCopy exact(encoded.view());
  ByteReader back(exact.view());
  std::vector<T> again(length);
  read(back, again);
  MR_CHECK(back.ok() && back.empty() && again == values);
}

void FuzzColumn(std::string_view input) {
  const uint8_t type = TakeByte(input) % kSeedColumnTypes;
  ByteReader in(input);
  const size_t length = in.Varint() % (codec::kMaxColumnValues + 1);
  if (type == kIntegerSeed)
    CheckColumn(in, length, codec::ReadIntegerColumn, codec::PutIntegerColumn);
  if (type == kFloatSeed) CheckColumn(in, length, codec::ReadFloatColumn, codec::PutFloatColumn);
  if (type == kHistogramSeed)
    CheckColumn(in, length % 64, codec::ReadHistogramColumn, codec::PutHistogramColumn);
}

// Follows docs/formats/block.md. The trailer is made to point to the last page.
std::string WithRightChecksums(std::string file) {
  constexpr size_t kPageHeadBytes = 5;
  constexpr size_t kSumBytes = sizeof(uint32_t);
  constexpr size_t kEndBytes = sizeof(uint64_t) + kSumBytes;
  const auto fixed = [](const uint64_t& number) {
    return std::string_view(reinterpret_cast<const char*>(&number), sizeof(number));
  };
  uint64_t last = 0;
  uint64_t at = io::FileFormat::kHeaderBytes;
  while (at + kPageHeadBytes + kSumBytes + kEndBytes <= file.size()) {
    const uint64_t room = file.size() - at - kSumBytes - kEndBytes;
    const uint64_t size = std::min<uint64_t>(kPageHeadBytes + Load<uint32_t>(&file[at]), room);
    Store(&file[at + size], Crc32c({&file[at], size}, Crc32c(fixed(at))));
    last = std::exchange(at, at + size + kSumBytes);
  }
  file.resize(at);
  const uint64_t checksum =
      Crc32c(fixed(last), Crc32c({file.data(), io::FileFormat::kHeaderBytes}));
  return Cat(file, fixed(last), fixed(checksum).substr(0, kSumBytes));
}

// A page's order is checked when it is read, but not against that of other pages.
bool HasOnePageOfIndex(io::FileSystem& fs) {
  const auto reader = block::BlockReader::Open(std::make_shared<block::BlockLocation>(
      block::BlockLocation{fs, "block", block::NewBlockCache(1 << 20), 0}));
  return !reader.ok() ||
         (reader->directory().labels.size() <= 1 && reader->directory().series.size() <= 1);
}

// What the query engine and the chunk encoders rely on. The counts cannot lead them astray.
void RequireValidLayout(Histogram histogram) {
  histogram.count = histogram.zero_count = histogram.sum = 0;
  for (Buckets* side : {&histogram.positive, &histogram.negative})
    std::ranges::fill(side->counts, 0);
  MR_CHECK(histogram.schema <= kMaxSchema);
  Require(NormalizeHistogram(histogram));
}

void RequireUsable(const storage::StoreContents& contents, TimeRange range) {
  for (const auto& [labels, series] : contents) {
    RequireSortedLabels(labels.view());
    for (const auto& [time, sample] : series.samples) {
      MR_CHECK(range.Contains(time));
      if (sample.histogram) RequireValidLayout(*sample.histogram);
    }
    for (const Exemplar& exemplar : series.exemplars) RequireSortedLabels(exemplar.labels.view());
  }
}

class CheckingIndexVisitor final : public storage::IndexVisitor {
 public:
  absl::StatusOr<uint32_t> NumberLabel(const LabelView& label) override {
    RequireSortedLabels({&label, 1});
    return labels_++;
  }
  absl::Status Visit(std::span<const storage::IndexedSeries> series) override {
    for (const storage::IndexedSeries& one : series) {
      for (const uint32_t label : one.labels) MR_CHECK(label < labels_);
    }
    return absl::OkStatus();
  }

 private:
  uint32_t labels_ = 0;
};

void CheckBlockIndex(const block::QueryableBlock& block, bool is_ordered) {
  static const std::array selectors = {Selector(), SelectorOf(R"(m1{job!="api"})"),
                                       SelectorOf(R"({__name__=~"m.+", id=~"0|1"})"),
                                       SelectorOf(R"({id!~"[01]", job=~"ap.*"})")};
  constexpr TimeRange kPart = {9 * kMinuteMs, 9 * kMinuteMs + 40 * kSecondMs};
  for (const Selector& selector : selectors) {
    const absl::StatusOr<storage::StoreContents> found =
        storage::ReadContents(block, selector, kPart);
    if (is_ordered && Succeeded(found.status(), {kDamagedFile})) RequireUsable(*found, kPart);
    CheckingIndexVisitor visitor;
    Succeeded(block.ScanIndex({{&selector, selector.empty() ? 0U : 1U}, kPart}, visitor),
              {kDamagedFile});
    for (const std::string_view name : {"", "id"}) {
      const auto texts = block.LookUpLabels({name, selector, kPart}, {});
      if (!Succeeded(texts.status(), {kDamagedFile}) || !is_ordered) continue;
      MR_CHECK(std::ranges::adjacent_find(*texts, std::greater_equal()) == texts->end());
    }
  }
}

// What summaries show must lie inside the range that was asked for, in order.
absl::Status CheckFolds(const block::QueryableBlock& block, storage::FoldKind kind) {
  const storage::Folding folding = {kind, 2 * kHourMs, 8 * kHourMs, 2 * kHourMs, 65 * kMinuteMs};
  MR_ASSIGN(const std::unique_ptr<storage::SeriesSet> set, block.Select({}, {}, {}));
  const std::unique_ptr<storage::SeriesIterator> iter = set->NewIterator();
  for (size_t index = 0; index < set->size(); ++index) {
    MR_TRY(iter->Seek(index));
    std::vector<storage::SampleRun> runs;
    MR_TRY(iter->ReadRuns(runs));
    MR_TRY(iter->Seek(index));
    for (TimeRange rest = {0, folding.last_end}; !rest.empty();) {
      const auto check = [&](const storage::SampleBatchView& shown, std::span<const uint64_t>) {
        for (const Timestamp time : shown.times) {
          MR_CHECK(rest.Contains(time));
          rest.min = time + 1;
        }
        return absl::OkStatus();
      };
      MR_ASSIGN(const TimeRange left, iter->Fold(folding, rest, check));
      if (left.empty()) break;
      MR_CHECK(rest.Covers(left));
      rest.min = left.max + 1;
    }
  }
  return absl::OkStatus();
}

void FuzzBlock(std::string_view input) {
  if (input.size() < io::FileFormat::kHeaderBytes || !input.starts_with("MRBK"))
    return FuzzColumn(input);
  io::SimFileSystem fs(/*seed=*/1);
  PutFile(fs, "block", WithRightChecksums(std::string(input)));
  if (!Succeeded(block::VerifyBlock(fs, "block", [](uint64_t) {}), {kDamagedFile, kNewerFormat}))
    return;
  const auto block = block::OpenBlock(fs, "block", block::NewBlockCache(1 << 20));
  const bool is_ordered = HasOnePageOfIndex(fs);
  CheckBlockIndex(*block, is_ordered);
  Succeeded(CheckFolds(*block, static_cast<storage::FoldKind>(HashOfInput(input) / 4 % 8)),
            {kDamagedFile});

  const absl::StatusOr<std::vector<MetricMetadata>> metadata = block->ReadMetadata({});
  if (!Succeeded(metadata.status(), {kDamagedFile})) return;
  MR_CHECK(std::ranges::adjacent_find(*metadata, std::greater_equal()) == metadata->end());
  for (const MetricMetadata& entry : *metadata) MR_CHECK(entry.type <= MetricType::kStateSet);

  const absl::StatusOr<storage::StoreContents> contents = storage::ReadContents(*block);
  if (!is_ordered || !Succeeded(contents.status(), {kDamagedFile})) return;
  RequireUsable(*contents, {});
  if (HashOfInput(input) % 4 != 0) return;  // The rest costs more than all before.
  RequireSame("a rewrite", Require(storage::ReadContents(*BlockWith(*block, fs, "rewritten"))),
              *contents);
  RequireAnswerable(*contents);
}

// Series of one target, which share their times in whole, in a slice, and with gaps.
storage::ModelStore SharedTimesStore() {
  storage::ModelStore store;
  for (int64_t i = 0; i < 40; ++i) {
    const Timestamp time = 8 * kMinuteMs + 3000 * i + i * i * 7919 % 1000;
    store[R"(m0{id="0"})"].samples[time] = storage::FloatSample(i * i);
    store[R"(m0{id="1"})"].samples[time] = {.value = ToBits(0.25), .start_time = time - 3000};
    store[R"(m1{id="0"})"].samples[time] = storage::FloatSample(1);
    if (i > 5) store[R"(m1{id="1"})"].samples[time] = storage::FloatSample(i / 10.0);
    if (i % 9 != 4) store[R"(m2{id="1"})"].samples[time] = storage::FloatSample(i % 3);
  }
  return store;
}

// Series that are coded against each other, at times with jitter around a schedule.
storage::ModelStore RelatedStore() {
  storage::ModelStore store;
  std::mt19937_64 random(1);
  for (int64_t i = 0, count = 0; i < 40; ++i) {
    const auto time = static_cast<Timestamp>(8 * kMinuteMs + 3000 * i + random() % 100);
    count += static_cast<int64_t>(random() % 2 * (random() % 5000));
    const int64_t ninths = i / 9;
    store[R"(m0{id="0"})"].samples[time] = storage::FloatSample(count);
    store[R"(m0{id="1"})"].samples[time] = storage::FloatSample(count + ninths);
    store[R"(m1{id="0"})"].samples[time] = storage::FloatSample(1e6 - count + 0.1);
  }
  return store;
}

// A series that is just long enough to have summaries.
storage::ModelStore SummarizedStore() {
  storage::ModelStore store;
  for (int64_t i = 0; i < 520; ++i)
    store["m0"].samples[i * kMinuteMs] = storage::FloatSample(i % 300 / 10.0);
  return store;
}

void AddColumnSeeds(std::vector<std::string>& seeds) {
  constexpr size_t kLength = 100;
  std::mt19937_64 random(1);
  for (int shape = 0; shape < 6; ++shape) {
    std::vector<int64_t> integers;
    std::vector<FloatBits> floats;
    for (int64_t i = 0; i < static_cast<int64_t>(kLength); ++i) {
      const auto noise = static_cast<int64_t>(random() % 100);
      const std::array<int64_t, 6> shapes = {7,          15'000 * i + noise / 95, i * i, noise,
                                             noise / 90, noise << noise / 2};
      integers.push_back(shapes[shape]);
      floats.push_back(noise < 4 * shape ? AwkwardFloat(random) : ToBits(shapes[shape] / 100.0));
    }
    std::vector<Histogram> histograms = {RandomHistogram(random)};
    const Histogram next = NextHistogram(histograms[0], random);
    if (next.is_float == histograms[0].is_float) histograms.push_back(next);
    for (const SeedColumn type : {kIntegerSeed, kFloatSeed, kHistogramSeed}) {
      ByteBuffer out;
      PutFixed(out, type);
      PutVarint(out, type == kHistogramSeed ? histograms.size() : kLength);
      if (type == kIntegerSeed) codec::PutIntegerColumn(integers, out);
      if (type == kFloatSeed) codec::PutFloatColumn(floats, out);
      if (type == kHistogramSeed) codec::PutHistogramColumn(histograms, out);
      seeds.emplace_back(out.view());
    }
  }
}

// They are so small that the writer leaves most pages uncompressed, and open to mutation.
std::vector<std::string> BlockSeeds() {
  std::vector<std::string> seeds;
  for (uint64_t seed = 0; seed < 24; ++seed) {
    io::SimFileSystem fs(seed);
    const storage::ModelStore store = seed == 0   ? SharedTimesStore()
                                      : seed == 1 ? SummarizedStore()
                                      : seed == 2 ? RelatedStore()
                                                  : SeedStore(seed, 3, 4);
    Require(WriteBlockOf(store, fs, "block"));
    seeds.push_back(Require(io::ReadFile(fs, "block")));
    MR_CHECK(WithRightChecksums(seeds.back()) == seeds.back());
  }
  AddColumnSeeds(seeds);
  return seeds;
}

}  // namespace

const FuzzTarget kBlockTarget = {"block", FuzzBlock, BlockSeeds, true};

}  // namespace millrace
