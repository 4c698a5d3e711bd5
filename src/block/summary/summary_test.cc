#include <absl/strings/escaping.h>

#include "block/summary/summarizer.h"
#include "block/testing/test_block.h"

namespace millrace::block {
namespace {

using storage::FoldKind;
using MinutesAndValues = std::vector<std::pair<int64_t, double>>;

class Summaries : public testing::Test {
 protected:
  void WriteOnly(std::string_view name, int64_t hours) {
    storage::ModelStore model = ModelWithSummaries(hours);
    std::erase_if(model.contents, [&](const auto& one) { return one.first != LabelsOf(name); });
    ASSERT_OK(block_.Write(model));
  }

  // Of the one window (from, to], in minutes.
  MinutesAndValues Folded(FoldKind kind, int64_t from, int64_t to, std::string_view name) {
    hidden_ = 0;
    const storage::StoreContents contents = Must(
        ReadFolded(*block_.Open(),
                   {kind, to * kMinuteMs, to * kMinuteMs, 0, (to - from) * kMinuteMs}, hidden_));
    MinutesAndValues shown;
    for (const auto& [time, sample] : contents.at(LabelsOf(name)).samples) {
      shown.emplace_back(time / kMinuteMs, sample.histogram
                                               ? static_cast<double>(sample.histogram->count)
                                               : FromBits(sample.value));
    }
    return shown;
  }

  TestBlock block_;
  uint64_t hidden_ = 0;
};

TEST_F(Summaries, ShowACountersEndsAndBothSidesOfItsReset) {
  WriteOnly("counter", 12);
  EXPECT_EQ(Folded(FoldKind::kCounter, 60, 600, "counter"),
            (MinutesAndValues{{61, 61}, {399, 399}, {400, 0}, {600, 200}}));
  EXPECT_EQ(hidden_, 540 - 4);
}

TEST_F(Summaries, ServeAWindowThatTakesTheLastScrapeOrFiveMinutesOfAnHour) {
  WriteOnly("counter", 12);
  EXPECT_EQ(Folded(FoldKind::kCounter, 59, 180, "counter"),
            (MinutesAndValues{{60, 60}, {61, 61}, {180, 180}}));
  EXPECT_EQ(Folded(FoldKind::kCounter, 175, 180, "counter"),
            (MinutesAndValues{{176, 176}, {180, 180}}));
  EXPECT_EQ(hidden_, 3);
}

TEST_F(Summaries, TakeFromTheSamplesWhatIsBesideAnEdgeInAnHour) {
  WriteOnly("counter", 12);
  EXPECT_EQ(
      Folded(FoldKind::kEnds, 100, 260, "counter"),
      (MinutesAndValues{{101, 101}, {120, 120}, {121, 121}, {240, 240}, {241, 241}, {260, 260}}));
  EXPECT_EQ(hidden_, 160 - 6);
  EXPECT_EQ(
      Folded(FoldKind::kMax, 117, 182, "counter"),
      (MinutesAndValues{
          {118, 118}, {119, 119}, {120, 120}, {121, 180}, {180, 180}, {181, 181}, {182, 182}}));
}

TEST_F(Summaries, GiveExtremesAndSums) {
  WriteOnly("gauge", 12);
  EXPECT_EQ(Folded(FoldKind::kMax, 120, 540, "gauge"), (MinutesAndValues{{121, 0.6}, {540, 0.6}}));
  EXPECT_EQ(Folded(FoldKind::kMin, 120, 540, "gauge"), (MinutesAndValues{{121, 0}, {540, 0}}));
  const MinutesAndValues parts = Folded(FoldKind::kSum, 120, 540, "gauge");
  ASSERT_EQ(parts.size(), 2);
  EXPECT_EQ(parts[0].second + parts[1].second, 126);
}

TEST_F(Summaries, ShowAHistogramsEnds) {
  WriteOnly("histogram", 100);
  EXPECT_EQ(Folded(FoldKind::kCounter, 1440, 5760, "histogram"),
            (MinutesAndValues{{1441, 1444}, {5760, 5763}}));
  EXPECT_EQ(hidden_, 4320 - 2);
}

TEST_F(Summaries, DoNotVouchForWhatLiesBeforeTheRange) {
  WriteOnly("histogram", 12);
  for (const int64_t minutes : {1, 5}) {
    const storage::StoreContents shown = Must(ReadFolded(
        *block_.Open(), {FoldKind::kCounter, kHourMs, kHourMs, 0, minutes * kMinuteMs}, hidden_));
    const storage::ModelSample& first = shown.begin()->second.samples.begin()->second;
    EXPECT_EQ(first.histogram.value().reset_hint, ResetHint::kUnknown);
  }
}

TEST_F(Summaries, OfLargeHistogramsTakeLittleMemoryAndSpanGroups) {
  std::vector<Histogram> sample = {HistogramOf(std::vector<uint64_t>(300, 1))};
  const auto writer = Must(BlockWriter::Create(block_.fs, TestBlock::kPath));
  const Labels labels = LabelsOf("h");
  ASSERT_OK(writer->StartSeries(labels.view()));
  Summarizer summarizer;
  for (Timestamp time = kHourMs / 2; time <= 80 * kDayMs; time += kHourMs / 2) {
    ++sample[0].count;
    ++sample[0].zero_count;
    summarizer.Add({{&time, 1}, {}, sample});
    ASSERT_LT(summarizer.memory_bytes(), 2 << 20);
    ASSERT_OK(writer->AddSamples({{&time, 1}, {}, sample}));
  }
  ASSERT_OK(writer->Finish({}, ""));
  const MinutesAndValues shown = Folded(FoldKind::kCounter, 0, 80 * 1440, "h");
  EXPECT_EQ(shown.back().second - shown.front().second, 80 * 48 - 1);
  EXPECT_EQ(shown.size(), 4);
}

TEST_F(Summaries, AreKeptByTheDayForSparseFloatsOnlyIfADayHasMany) {
  for (const int64_t minutes : {5, 15}) {
    storage::ModelStore model;
    for (Timestamp time = 1; time < 20 * kDayMs; time += minutes * kMinuteMs)
      model["m"].samples[time] = storage::FloatSample(time);
    TestBlock block;
    const uint64_t bytes = Must(block.Write(model)).bytes;
    EXPECT_EQ(block.BytesWithoutSummaries() < bytes, minutes == 5);
  }
}

TEST_F(Summaries, AreLeftOutForAShortSeries) {
  const uint64_t bytes = Must(block_.Write(ModelWithSummaries(3))).bytes;
  EXPECT_EQ(block_.BytesWithoutSummaries(), bytes);
}

TEST_F(Summaries, AreReadFromGoldenBytesOfVersion2) {
  block_.SetBytes(absl::HexStringToBytes(
      "4d52424b02000000f50000000128b52ffd6014015d0700524c2c30704dd20188e8e13f4b067a96d205ee6d27"
      "c41d9b1c9055831ec7ff7fde7f3f48a68fd20c0709a61342f66e726f99520a85c88c701c0c1a3004245f4814"
      "e0754d1df6f180ca2ea9538b5b9c5e7c8b2a00e47109bd38228d6dfa7ef6751d06f272e6aca5d1d224c8ad23"
      "e6e92c4ae3d30a9c096c883d1ee81f316f189d62f22a6c0f3bdb1e1e82227e8f834a561541e3e978b6501828"
      "4a264e3a4f21359c9accf8cf9ec5ca867265436523e942f5f1300117008088946e10b0c8e2260283e002b07e"
      "a882852ea6046378e32cac9e660719d7aa783d5c7a0cc1e01a116c1b2a77a3c6192a0745ab9e646ee11b2100"
      "000000de0806c0a90701c0a907de0806c0e6834001c0a907fc0506c0a380800101c0a9078a3265885e020000"
      "0128b52ffd602802a5120056e07c4ab0544e3a78038e72bc4ee538201f224fe17117ccfc4372b00bc1b409e2"
      "8e3d7e27d7d04d1224fc503ce0de5f7f6668deee44d42f87166db78d9665caec23d4a12fdbf6c412b2f7de52"
      "a666006f006800b09dee9ebed840e1f11c62d81649dfd3f177617149524da9b42977e17a7a76c5ac5ea23d79"
      "026ed03c6d089a27d719571b35c2450b155800dda45d798f89e8b42d2e5e363b1840f0a838b2a07982e6497f"
      "02478cb8a37c2ab3f429aabc2faf692d7e313555066dd3a43539fdbbe9cce6cad2a92bd03ce9e980e3bac5a1"
      "623ca8c1da218422ca27b77bd4d89562c6894b2548e7aae52783d54dcb0802afc7378347c1572392d5d453c0"
      "e7e22b4dd265d1714f73fe67a1488955615f163b1207b5c3921b928a69100006b01014a2eac57705bdd83310"
      "3a18169e113d53479322b3aa70bbddf49a781cd080ce8d5599c2c04c1a7699bebb2dec6f253fa1dc588433d3"
      "198b7092d87c32b10f675bc3033ff2fbfd8646a31c1713a31189e0c62713eb700e6b5fa6fceb2a457065be30"
      "ff2bf3731cc6d01e4e0caa88b3270b02ff2fc32265431c137259b772e631ec5e26b9effb7c95d7944aae2277"
      "e5f36ddf90e4a64c44275b16d9c6247e1c15a1e23d29d198d982710168c7c34f8daddf9800fad49038e8a86c"
      "938fdb101936021b9e2b6965594f71494b4b4b411a48a041124b4400122820700239750b370474c17cbecfac"
      "b1fb09f3073644684092243c04a7bfa8059761118ff9c3e60938861284f2e0933b2c6388753f57cbd5627625"
      "8c0f870f92fd6031527e31a2a790c91dd520c6fb957d610ce666708e83a53c04020a0699d9cefac701000001"
      "28b52ffd604d01ed0d00e6db61432091920ec39e1b301663d9003ab6360440ee6e3d4365501bf6201e58ae11"
      "81e1c9720390528046e0121b2fa53ced820701b4009b553569e5dced2004c288dc5b4a990254004d0051001d"
      "bf413e1cd005d0d389df9594497d7153619779414f14decccf2faab22cdfed931e10419789b940c0c41dd787"
      "e2b98598702162cc46496c4ebcbea1870c8e37359489e7f6462724633956c836704a676868ce1815cf4dca24"
      "c30f30b2af4315bda57a86d08806958349050a4f34b83e9be89e21e4fccabd996d5996f7df3eb8510e9634fc"
      "baac08fe7c690ad7e017dded73ff7d1fbc1ea180c847e4f1dc3c28020f6ebc12104e5e887d225af9e3b7aab5"
      "5a79fa77f94bb1a5ac1d174974559bc0ff4b999432d14a99ec007f200256414b1a4d5b6c3c288bd595b67ec0"
      "02066a82c57393008347c79024466c8d060e1ab679ff2f8384ec98ec48ee8e525a95c3e4622f121cc1a6d65b"
      "31a9dbdfeb39f7a488fa28ddbfdd861aed8bc996be232117d955eb88893bb2c2c5fe505615065a0720763ac4"
      "4ed7ad27c63e8704130080407030a37806d5b60f144dc4bff50bf15b5045c309b53c258d007908371fd338c1"
      "9f983e06bf46fae0250edbfed096287680a4734c00000000060100010201020cc0a90780d4d4ab0100000000"
      "06c001ac01bc0500010008fe019404c0a90780bdfc3f0100b002e704a806000000ef02ac028d0101009707d0"
      "03cd04000000dd01c601aa0178956c9f24000000000600070005000915636f756e7465726761756765686973"
      "746f6772616d00000002000200972801dd310000000001085f5f6e616d655f5f030100bc0b2d0300000100e7"
      "0a5503c0a90780d4d4ab0100010086022a2100000000a846b708003ddb0b3fe90500000000000021f57927"));
  EXPECT_EQ(Must(storage::ReadContents(*block_.Open())), ModelWithSummaries(50).contents);
  EXPECT_EQ(Folded(FoldKind::kCounter, 415, 420, "counter"),
            (MinutesAndValues{{416, 16}, {420, 20}}));
  EXPECT_EQ(Folded(FoldKind::kMax, 1440, 2880, "gauge"),
            (MinutesAndValues{{1441, 0.6}, {2880, 0.6}}));
  EXPECT_EQ(Folded(FoldKind::kCounter, 0, 2940, "histogram").back(),
            std::pair(int64_t{2940}, 2943.0));
}

}  // namespace
}  // namespace millrace::block
