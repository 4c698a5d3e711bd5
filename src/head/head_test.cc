#include "head/head.h"

#include <random>
#include <thread>

#include "base/executor.h"
#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "head/histogram_reader.h"
#include "model/serialization.h"
#include "storage/testing/model_store.h"

namespace millrace::head {
namespace {

// Writes the same to a head and to the sorted-map model.
class TwinStores {
 public:
  SeriesId AddSeries() {
    labels_.push_back(LabelsOf(Cat(R"(m{i=")", labels_.size(), R"("})")));
    SeriesId id = kNoSeries;
    head->AddSeries({{{FingerprintOf(Cat(labels_.size()), 0), labels_.back().view(), &id}}});
    return id;
  }
  void AddSeries(size_t count) {
    while (labels_.size() < count) AddSeries();
  }

  void Add(SeriesId series, Timestamp time, const storage::ModelSample& sample) {
    if (sample.histogram) {
      rows_.AddHistogram(series, time, *sample.histogram, sample.start_time);
    } else {
      rows_.AddFloat(series, time, sample.value, sample.start_time);
    }
    model.contents[labels_[series]].samples[time] = sample;
  }
  void AddExemplar(SeriesId series, const Exemplar& exemplar) {
    rows_.AddExemplar(series, exemplar.time, exemplar.value, exemplar.labels.view());
    model.contents[labels_[series]].exemplars.insert(exemplar);
  }
  void Apply() {
    head->Apply(rows_, {});
    rows_.Clear();
  }

  // Ends a write, which waits for ApplyByLane().
  void Queue() { queued_.push_back(std::exchange(rows_, {})); }
  // Returns the number of late samples.
  uint64_t ApplyByLane(Executor& threads) {
    std::vector<LanedRows> laned(queued_.size());
    for (size_t i = 0; i < laned.size(); ++i) laned[i].Sort(queued_[i]);
    head->ApplyByLane(laned, {}, kMinTime,
                      [&](size_t count, auto work) { ParallelFor(threads, count, work); });
    uint64_t late = 0;
    for (const LanedRows& write : laned) late += write.late;
    queued_.clear();
    return late;
  }

  testing::AssertionResult Agree(TimeRange range = {}) {
    Apply();
    const storage::StoreContents got = Must(storage::ReadContents(*head, {}, range));
    const storage::StoreContents expected = Must(storage::ReadContents(model, {}, range));
    if (got == expected) return testing::AssertionSuccess();
    const auto differ = std::ranges::mismatch(got, expected);
    if (differ.in1 == got.end() || differ.in2 == expected.end())
      return testing::AssertionFailure() << "series are missing or extra";
    return testing::AssertionFailure() << testing::PrintToString(*differ.in1) << "\nis not\n"
                                       << testing::PrintToString(*differ.in2);
  }

  // Takes over the model, and leaves the head empty.
  void ExpectSameAs(const TwinStores& other) {
    model = other.model;
    labels_ = other.labels_;
  }

  const std::shared_ptr<Head> head = std::make_shared<Head>();
  storage::ModelStore model;

 private:
  std::vector<Labels> labels_;
  storage::SampleRows rows_;
  std::vector<storage::SampleRows> queued_;
};

storage::ModelSample NextSample(storage::ModelSample sample, int kind, std::mt19937_64& random) {
  const double value = FromBits(sample.value);
  if (random() % 200 == 0)
    sample.start_time = random() % 3 == 0 ? kNoStartTime : static_cast<Timestamp>(random());
  if (kind == 1 && random() % 3 == 0)
    sample.value = ToBits(value + static_cast<double>(random() % 3));
  if (kind == 2)
    sample.value =
        ToBits(static_cast<double>(random() >> random() % 64) / std::pow(10, random() % 11));
  if (kind == 3) sample.value = AwkwardFloat(random);
  if (kind == 4 && random() % 10 == 0) return {.value = AwkwardFloat(random)};
  if (kind == 4) {
    return {0,
            sample.histogram ? NextHistogram(*sample.histogram, random) : RandomHistogram(random),
            sample.start_time};
  }
  return sample;
}

class CapturedImage final : public ImageReader {
 public:
  explicit CapturedImage(const ImageCapture& image) : next_(image.sections().begin()) {}

  size_t StartSection() override { return next_->bytes; }
  void ReadSection(std::span<char> out) override {
    EXPECT_EQ(out.size(), next_->bytes);
    if (next_->fill) {
      next_->fill(0, out);
    } else {
      std::ranges::copy(next_->copy, out.begin());
    }
    ++next_;
  }
  bool ok() const override { return true; }

 private:
  std::vector<ImageCapture::Section>::const_iterator next_;
};

// The two heads go on differently, so what the image has picked up since its capture is wrong.
TEST(Head, AnImageShowsTheMomentOfItsCaptureAndTakesMoreWrites) {
  struct Scraper {
    void Run(TwinStores& stores, size_t series, int scrapes) {
      stores.AddSeries(series);
      last.resize(series);
      for (; scrapes > 0; --scrapes) {
        time += random() % 20 == 0 ? -40'000 : 15'000;
        for (SeriesId id = 0; id < series; ++id) {
          const Timestamp own = time + (id % 7 == 0 ? static_cast<int64_t>(random() % 3) : 0);
          stores.Add(id, own, last[id] = NextSample(last[id], id % 5, random));
          if (random() % 50 == 0) stores.AddExemplar(id, {own, random(), LabelsOf("{a='b'}")});
        }
        stores.Apply();
      }
    }
    std::mt19937_64 random;
    Timestamp time = 1'000'000;
    std::vector<storage::ModelSample> last;
  };
  for (uint64_t seed = 1; seed <= 10; ++seed) {
    Scraper scraper = {std::mt19937_64(seed)};
    TwinStores original;
    scraper.Run(original, 40, 3 * static_cast<int>(seed));
    ImageCapture image;
    original.head->Capture(image);
    TwinStores restored;
    restored.ExpectSameAs(original);
    Scraper other = scraper;
    other.random.seed(~seed);

    scraper.Run(original, 70, 10);
    CapturedImage reader(image);
    restored.head->Restore(reader);
    ASSERT_TRUE(restored.Agree()) << seed;
    other.Run(restored, 60, 10);
    ASSERT_TRUE(restored.Agree()) << seed;
    EXPECT_EQ(Must(storage::ReadContents(*restored.head, SelectorOf("m{i=~'1.'}"))).size(), 10);
    EXPECT_TRUE(original.Agree()) << seed;
  }
}

TEST(Head, HidesASeriesFromLookupsUntilSomethingIsApplied) {
  TwinStores stores;
  stores.AddSeries(3);
  EXPECT_TRUE(Must(stores.head->LookUpLabels({}, {})).empty());
  stores.Add(1, 1000, storage::FloatSample(1));
  stores.Apply();
  EXPECT_EQ(Must(stores.head->LookUpLabels({.values_of = "i"}, {})), std::vector<std::string>{"1"});
  EXPECT_EQ(Must(stores.head->LookUpLabels({}, {})), (std::vector<std::string>{"__name__", "i"}));
}

TEST(Head, AgreesWithASortedMapUnderScrapesThatAreLateRepeatedOrStray) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    std::mt19937_64 random(seed);
    const size_t series = 1 + random() % 40;
    const uint64_t trouble = 2 + random() % 60;
    TwinStores stores;
    stores.AddSeries(series);
    std::vector<storage::ModelSample> latest(series);
    for (Timestamp scrape = 0; scrape < 80; ++scrape) {
      const Timestamp time =
          15'000 * (seed % 2 == 0 && random() % trouble == 0 ? random() % 80 : scrape) - 100'000;
      for (SeriesId id = 0; id < series; ++id) {
        if (random() % (4 * trouble) == 0) continue;
        latest[id] = NextSample(latest[id], static_cast<int>((id + seed) % 5), random);
        const Timestamp stray = random() % (4 * trouble) == 0 ? random() % 3 : 0;
        stores.Add(id, time + id / 16 + stray, latest[id]);
        if (random() % 100 == 0)
          stores.AddExemplar(id, {time, AwkwardFloat(random), LabelsOf(R"({trace="1"})")});
      }
      if (random() % 4 == 0) stores.Apply();
    }
    ASSERT_TRUE(stores.Agree()) << "seed " << seed;
    stores.head->Seal();
    const Timestamp from = static_cast<Timestamp>(random() % 1'200'000) - 100'000;
    ASSERT_TRUE(stores.Agree({from, from + static_cast<Timestamp>(random() % 100'000)}))
        << "seed " << seed;
  }
}

TEST(Head, AgreesWithASortedMapWhenSeriesComeInStretchesOfAnyLength) {
  constexpr size_t kSeries = 10;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    std::mt19937_64 random(seed);
    const uint64_t trouble = 20 + random() % 2'000;
    std::vector<Timestamp> times(600);
    for (Timestamp time = 0; Timestamp & next : times) next = time += 15'000 + random() % 5;
    TwinStores stores;
    stores.AddSeries(kSeries);
    std::vector<storage::ModelSample> latest(kSeries);
    for (int round = 0; round < 6; ++round) {
      const size_t first = seed % 2 == 0 ? random() % 400 : round * 80;
      const size_t length = random() % 3 == 0 ? 1 : random() % 200;
      for (SeriesId id = 0; id < kSeries; ++id) {
        for (const Timestamp time : std::span(times).subspan(first, length)) {
          if (random() % trouble == 0) continue;
          latest[id] = NextSample(latest[id], static_cast<int>((id + seed) % 5), random);
          stores.Add(id, time + (random() % trouble == 0 ? 1 : 0), latest[id]);
          if (random() % 500 == 0) stores.Apply();
        }
      }
    }
    ASSERT_TRUE(stores.Agree()) << "seed " << seed;
  }
}

// A few series of each lane share timelines, and each write of a group overwrites the one before.
TEST(Head, AgreesWithASortedMapWhenThreadsApplyItsLanes) {
  constexpr SeriesId kSeries = kLanes * kNeighboursInALane + 100;
  constexpr SeriesId kStride = 37;
  const std::unique_ptr<Executor> threads = NewThreadPool("lanes", 32);
  for (uint64_t seed = 0; seed < 4; ++seed) {
    std::mt19937_64 random(seed);
    TwinStores stores;
    stores.AddSeries(kSeries);
    std::vector<storage::ModelSample> latest(kSeries);
    Timestamp time = 1'000'000;
    for (int group = 0; group < 6; ++group) {
      const auto before = std::make_shared<HeadSnapshot>(stores.head);
      const storage::StoreContents expected_before = Must(storage::ReadContents(stores.model));
      for (int write = 0; write < 4; ++write) {
        time += random() % 3 == 0 ? 0 : 15'000;
        const int length = group == 3 && write == 0 ? 70 : 1;
        for (SeriesId id = 0; id < kSeries; id += kStride) {
          const int kind = static_cast<int>(id % (seed % 2 == 0 ? 4 : 5));
          for (int i = 0; i < length; ++i) {
            const Timestamp jitter = id % 7 == 0 ? static_cast<int64_t>(random() % 3) : 0;
            stores.Add(id, time + jitter + 100 * i,
                       latest[id] = NextSample(latest[id], kind, random));
          }
          if (random() % 50 == 0) stores.AddExemplar(id, {time, random(), LabelsOf("{a='b'}")});
        }
        time += 100 * (length - 1);
        stores.Queue();
      }
      stores.ApplyByLane(*threads);
      ASSERT_TRUE(stores.Agree()) << "seed " << seed;
      storage::StoreContents seen = Must(storage::ReadContents(*Must(before->Select({}, {}, {}))));
      ASSERT_TRUE(seen == expected_before) << "seed " << seed;
    }
    const auto changes = std::make_shared<storage::ChangeLog>();
    stores.head->RecordChangesIn(changes);
    for (const SeriesId id : {SeriesId{0}, 20 * kStride})
      stores.Add(id, 5, storage::FloatSample(1));
    stores.Queue();
    EXPECT_EQ(stores.ApplyByLane(*threads), 2);
    EXPECT_EQ(stores.head->store().range().min, 5);
    EXPECT_EQ(changes->ChangedAfter(0), (std::vector<TimeRange>{{5, 5}}));
    EXPECT_TRUE(stores.Agree());
  }
}

TEST(Head, ReadsLongSeriesInPieces) {
  std::mt19937_64 random(1);
  TwinStores stores;
  stores.AddSeries(8);
  for (SeriesId id = 0; id < 8; ++id) {
    const int kind = id < 5 ? 4 - static_cast<int>(id) : 0;
    storage::ModelSample sample = storage::FloatSample(0.5);
    // The last series is constant for longer than a token can count.
    for (Timestamp time = 0; time < (kind == 4 ? 500 : id == 7 ? 70'000 : 9'000); ++time) {
      if (id < 7) sample = NextSample(sample, kind, random);
      stores.Add(id, time * 10 + (id == 2 ? random() % 3 : 0), sample);
    }
  }
  EXPECT_TRUE(stores.Agree());
  EXPECT_TRUE(stores.Agree({40'950, 81'920}));
}

// A histogram of `buckets` that gets a few observations at most scrapes, and at times a flood.
void Observe(Histogram& histogram, size_t buckets, uint64_t flood, std::mt19937_64& random) {
  if (histogram.positive.counts.size() != buckets) {
    histogram.positive.spans = {{-3, static_cast<uint32_t>(buckets)}};
    histogram.positive.counts.resize(buckets);
  }
  for (uint64_t events = random() % 8; events > 0; --events) {
    const uint64_t more = random() % 64 == 0 ? 1 + random() % flood : 1;
    const size_t cell = random() % (buckets + 3);
    histogram.count += more;
    histogram.sum = ToBits(FromBits(histogram.sum) + 1.0 / static_cast<double>(1 + random() % 99));
    if (cell < buckets) {
      histogram.positive.counts[cell] += more;
    } else if (cell == buckets || histogram.negative.counts.empty()) {
      histogram.zero_count += more;
    } else {
      histogram.negative.counts[cell - buckets - 1] += more;
    }
  }
}

TEST(Head, KeepsHistogramsThatGrowPastEveryWidthAndSize) {
  std::mt19937_64 random(1);
  TwinStores stores;
  stores.AddSeries(12);
  std::vector<Histogram> latest(12);
  for (Timestamp scrape = 0; scrape < 300; ++scrape) {
    for (SeriesId id = 0; id < latest.size(); ++id) {
      Histogram& histogram = latest[id];
      if (scrape == 0 && id % 2 == 1) histogram.negative = {{{1, 2}}, {0, 0}};
      const size_t buckets = id < 3 ? 1 + scrape / 3 : id < 6 ? 400 : id;
      Observe(histogram, buckets, uint64_t{1} << (1 + scrape * (id % 3) / 12), random);
      Histogram sent = histogram;
      if (id == 11 && scrape > 100) {  // It has observed NaN, which is in no bucket.
        sent.sum = ToBits(std::nan(""));
        sent.count += scrape / 7;
      }
      stores.Add(id, 15'000 * scrape, {0, sent});
    }
    if (scrape % 100 == 0) {
      ASSERT_TRUE(stores.Agree()) << "scrape " << scrape;
    }
  }
  EXPECT_TRUE(stores.Agree());
}

TEST(Head, SpendsFewBytesOnAHistogramWithFewObservationsAndNextToNoneOnAnIdleOne) {
  for (const bool is_idle : {false, true}) {
    std::mt19937_64 random(1);
    TwinStores stores;
    stores.AddSeries(40);
    std::vector<Histogram> latest(40);
    size_t bytes_after_first = 0;
    for (Timestamp scrape = 0; scrape <= 200; ++scrape) {
      for (SeriesId id = 0; id < latest.size(); ++id) {
        if (scrape == 0 || !is_idle) Observe(latest[id], 30, 1, random);
        stores.Add(id, 15'000 * scrape, {0, latest[id]});
      }
      stores.Apply();
      if (scrape == 0) bytes_after_first = stores.head->bytes();
    }
    EXPECT_LT(stores.head->bytes() - bytes_after_first, 40 * 200 * (is_idle ? 1 : 10));
    EXPECT_TRUE(stores.Agree());
  }
}

TEST(Head, KeepsSmallChangesAndWholePagesAtAnyDistance) {
  std::mt19937_64 random(1);
  TwinStores stores;
  stores.AddSeries(6);
  for (SeriesId id = 0; id < 6; ++id) {
    double value = 0;
    for (Timestamp time = 0; time < 5'000;) {
      const double unit = id % 2 == 0 || random() % 50 == 0 ? 1 : 4096;
      value += unit * (static_cast<double>(random() % 100) - 50);
      if (random() % 50 == 0) value = std::trunc(value / 4096) * 4096;
      const FloatBits sent = random() % 100 == 0 ? AwkwardFloat(random) : ToBits(value);
      for (uint64_t repeats = random() % (1 + 4 * id) + 1; repeats > 0; --repeats)
        stores.Add(id, time++, {.value = sent});
    }
  }
  EXPECT_TRUE(stores.Agree());
}

TEST(Head, LetsSeriesThatWereLongAloneShareTimesAgain) {
  std::mt19937_64 random(1);
  TwinStores stores;
  stores.AddSeries(100);
  size_t bytes_before = 0;
  for (Timestamp scrape = 0; scrape < 700; ++scrape) {
    const Timestamp time = 15'000 * scrape + random() % 100;
    for (SeriesId id = 0; id < 100; ++id)
      stores.Add(id, time + (scrape < 50 ? id : 0), storage::FloatSample(1));
    stores.Apply();
    if (scrape == 500) bytes_before = stores.head->bytes();
  }
  EXPECT_LT(stores.head->bytes() - bytes_before, 100 * 200 / 2);
  EXPECT_TRUE(stores.Agree());
}

TEST(Head, HidesLaterExemplarsAndHistogramsFromASelection) {
  std::mt19937_64 random(1);
  TwinStores stores;
  stores.AddSeries(2);
  Histogram histogram;
  std::vector<std::pair<std::unique_ptr<storage::SeriesSet>, storage::StoreContents>> selections;
  for (Timestamp time = 0; time < 40; ++time) {
    Observe(histogram, 5, 1, random);
    for (SeriesId id = 0; id < 2; ++id) {
      stores.Add(id, time, {0, histogram});
      if (time > id) stores.AddExemplar(id, {time, id, LabelsOf(R"({trace="1"})")});
    }
    stores.Apply();
    selections.emplace_back(Must(stores.head->Select({}, {}, {})), stores.model.contents);
  }
  for (const auto& [series, expected] : selections)
    ASSERT_EQ(Must(storage::ReadContents(*series)), expected);
}

// Skipped slices are never touched, so this takes addresses but no memory.
TEST(Head, ReadsStreamsPastFourGiB) {
  constexpr size_t kFourGiB = size_t{1} << 32;
  if (ReservedMemory::capacity() <= kFourGiB) GTEST_SKIP() << "the machine is too small";
  TokenWriter streams;
  HistogramWriter::Slots slots;
  HistogramWriter runs(slots);
  streams.NewSlice(kFourGiB - 64);
  std::mt19937_64 random(1);
  SeriesState series = {};
  std::vector<Histogram> histograms(100);
  for (size_t i = 0; i < 100; ++i, ++series.pending) streams.SetValue(series, ToBits(0.5 * i));
  for (Histogram last; Histogram & histogram : histograms) {
    Observe(last, 10, 1, random);
    ByteBuffer packed;
    PackHistogram(histogram = last, packed);
    runs.Add(series, packed.view(), packed.end(), streams);
    ++series.pending;
  }
  ASSERT_GT(series.tail_offset(), kFourGiB);

  const Timelines timelines;
  TokenReader tokens(streams.arena(), timelines);
  HistogramReader reader(streams.arena());
  StreamPiece piece;
  tokens.Start(series);
  tokens.Read(1000, 1000, piece);
  ASSERT_EQ(piece.size(), 200);
  for (size_t i = 0; i < 100; ++i) {
    EXPECT_EQ(FromBits(piece.values[i]), 0.5 * i);
    EXPECT_EQ(reader.Read(piece.histograms[i]), histograms[i]);
  }
}

TEST(Head, KeepsTheExtremesOfTime) {
  TwinStores stores;
  stores.AddSeries(8);
  for (const Timestamp time : {kMaxTime, kMinTime, Timestamp{0}, kMaxTime - 1, Timestamp{-1}}) {
    for (SeriesId id = 0; id < 8; ++id) stores.Add(id, time, {.value = id, .start_time = time});
  }
  EXPECT_TRUE(stores.Agree());
  EXPECT_TRUE(stores.Agree({kMinTime, kMinTime}));
  EXPECT_TRUE(stores.Agree({kMaxTime, kMaxTime}));
}

TEST(Head, HidesASeriesUntilSomethingIsApplied) {
  TwinStores stores;
  stores.AddSeries(3);
  stores.Add(2, 1000, storage::FloatSample(1));
  stores.Apply();
  EXPECT_EQ(Must(stores.head->Select({}, {}, {}))->size(), 1);
}

TEST(Head, TakesNoNewSeriesOnceSealed) {
  TwinStores stores;
  stores.head->Seal();
  EXPECT_EQ(stores.AddSeries(), kNoSeries);
}

TEST(Head, SpendsNextToNothingOnConstantsThatAreScrapedTogetherEvenLate) {
  TwinStores stores;
  stores.AddSeries(200);
  size_t bytes_after_first = 0;
  for (Timestamp scrape = 0; scrape < 100; ++scrape) {
    for (SeriesId id = 0; id < 200; ++id)
      stores.Add(id, 15'000 * (scrape % 10 == 5 ? -scrape : scrape), storage::FloatSample(id));
    stores.Apply();
    if (scrape == 0) bytes_after_first = stores.head->bytes();
  }
  EXPECT_LT(stores.head->bytes() - bytes_after_first, 200 * 100 / 10);
  EXPECT_TRUE(stores.Agree());
}

// The bytes per sample of a constant series that is written all at once, at timestamps from `seed`.
double BytesASampleOfALongConstant(TwinStores& stores, uint64_t seed) {
  constexpr int kSamples = 100'000;
  std::mt19937_64 random(seed);
  const SeriesId id = stores.AddSeries();
  storage::SampleRows rows;
  for (Timestamp i = 0; i < kSamples; ++i)
    rows.AddFloat(id, 15'000 * i + static_cast<Timestamp>(i == 0 ? 0 : random() % 50), 0);
  const size_t bytes_before = stores.head->bytes();
  stores.head->Apply(rows, {});
  return static_cast<double>(stores.head->bytes() - bytes_before) / kSamples;
}

TEST(Head, SharesTheTimesOfLongSeriesThatComeOneAfterAnother) {
  TwinStores stores;
  for (int series = 0; series < 12; ++series) BytesASampleOfALongConstant(stores, 1);
  EXPECT_LT(BytesASampleOfALongConstant(stores, 1), 0.2);
}

TEST(Head, MakesNoTimelinesForLongSeriesThatOnlyStartTogether) {
  TwinStores stores;
  BytesASampleOfALongConstant(stores, 0);  // Warms up, so that the head's tables are not counted.
  for (uint64_t seed = 1; seed < 10; ++seed)
    EXPECT_LT(BytesASampleOfALongConstant(stores, seed), 3) << "seed " << seed;
}

TEST(Head, MakesNoTimelinesForTheGapsOfLongSeries) {
  constexpr int kSeries = 300;
  constexpr int kScrapes = 3'000;
  std::mt19937_64 random(1);
  TwinStores stores;
  stores.AddSeries(kSeries);
  storage::SampleRows rows;
  for (SeriesId id = 0; id < kSeries; ++id) {
    for (Timestamp scrape = 0; scrape < kScrapes; ++scrape) {
      if (random() % 20 != 0) rows.AddFloat(id, 15'000 * scrape, 0);
    }
  }
  stores.head->Apply(rows, {});
  EXPECT_LT(stores.head->bytes(), 2 * rows.size());
}

TEST(Head, ChargesSortingALongSeriesToTheReadsBudget) {
  TwinStores stores;
  stores.AddSeries(1);
  for (Timestamp time = 20'000; time > 0; --time) stores.Add(0, time, storage::FloatSample(1));
  stores.Apply();
  MemoryBudget budget(200'000, "--budget");
  const auto list = Must(stores.head->Select({}, {}, {.memory = &budget}));
  EXPECT_THAT(storage::ReadContents(*list).status(),
              FailsWith(absl::StatusCode::kOutOfRange, "--budget"));
}

TEST(Head, ReadsAVeryLongUnorderedSeriesInWindows) {
  constexpr Timestamp kSamples = 200'000;
  std::mt19937_64 random(1);
  TwinStores stores;
  stores.AddSeries(2);
  storage::ModelSample mixed;
  for (Timestamp i = 0; i < kSamples; ++i) {
    stores.Add(0, static_cast<Timestamp>(random() % (2 * kSamples)),
               {.value = random(), .start_time = i / 1000});
    if (i >= 9'000) continue;
    mixed = NextSample(mixed, 4, random);
    stores.Add(1, static_cast<Timestamp>(random() % 10'000), mixed);
  }
  EXPECT_TRUE(stores.Agree());
  EXPECT_TRUE(stores.Agree({5'000, 6'000}));
}

TEST(Head, NeedsNoMoreMemoryToReadAnUnorderedSeriesAsItGrows) {
  constexpr Timestamp kSamples = 1'000'000;
  TwinStores stores;
  stores.AddSeries(1);
  storage::SampleRows rows;
  for (Timestamp time = kSamples; time > 0; --time) rows.AddFloat(0, time, 0);
  stores.head->Apply(rows, {});
  MemoryBudget budget(12 << 20, "--budget");
  const auto list = Must(stores.head->Select({}, {}, {.memory = &budget}));
  const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
  ASSERT_OK(iter->Seek(0));
  Timestamp last = 0;
  for (storage::SampleBatchView batch; !(batch = Must(iter->Next())).empty();
       last += batch.size()) {
    ASSERT_EQ(batch.times.front(), last + 1);
    ASSERT_EQ(batch.times.back(), last + std::ssize(batch.times));
  }
  EXPECT_EQ(last, kSamples);
}

TEST(HeadConcurrency, ReadersSeeEverySampleAppliedBeforeTheyBegan) {
  const auto head = std::make_shared<Head>();
  std::atomic<Timestamp> scrapes = 0;
  constexpr Timestamp kScrapes = 150;
  const auto read = [&] {
    for (Timestamp before = 0; before < kScrapes;) {
      before = scrapes;
      const storage::StoreContents contents =
          Must(storage::ReadContents(*head, SelectorOf(R"({__name__="m", i=~"[0-9]"})")));
      ASSERT_GE(contents.size(), std::min<size_t>(before, 10));
      for (const auto& [labels, series] : contents) {
        const int first = std::stoi(std::string(LabelValue(labels.view(), "i")));
        ASSERT_GE(static_cast<Timestamp>(series.samples.size()), before - first);
        for (const auto& [time, sample] : series.samples)
          ASSERT_EQ(FromBits(sample.value), time * first);
      }
    }
  };
  const std::jthread readers[] = {std::jthread(read), std::jthread(read)};
  for (Timestamp scrape = 0; scrape < kScrapes; scrapes = ++scrape) {
    const Labels labels = LabelsOf(Cat(R"(m{i=")", scrape, R"("})"));
    SeriesId id = kNoSeries;
    head->AddSeries({{{FingerprintOf(Cat(scrape), 0), labels.view(), &id}}});
    storage::SampleRows rows;
    for (SeriesId series = 0; series <= id; ++series)
      rows.AddFloat(series, scrape, ToBits(static_cast<double>(scrape * series)));
    head->Apply(rows, {});
  }
}

}  // namespace
}  // namespace millrace::head
