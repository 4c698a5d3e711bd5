#include "formats/victoria/export_reply.h"

#include <cstdlib>
#include <random>

#include <absl/strings/str_join.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"

namespace millrace::formats {
namespace {

using ExportedPairs = std::vector<std::pair<Timestamp, FloatBits>>;

absl::StatusOr<ExportedPairs> ReadExportedLists(std::string_view values, std::string_view times) {
  const std::string line =
      Cat(R"({"metric":{"__name__":"a"},"values":[)", values, R"(],"timestamps":[)", times, "]}\n");
  StringSource in(line);
  ExportedPairs read;
  const auto add = [&](uint64_t, LabelsView, const storage::SampleBatchView& batch) {
    for (size_t i = 0; i < batch.size(); ++i) read.emplace_back(batch.times[i], batch.values[i]);
    return absl::OkStatus();
  };
  const auto ignore = [](size_t, std::string_view) {};
  MR_TRY(ReadVictoriaExport(in, {}, {add, ignore}).status());
  return read;
}

TEST(VictoriaExport, ReadsRepeatedValuesAndTimesOfAnyLength) {
  const std::vector<std::string> texts = {"1",    "11",      "1.5",      "-1",
                                          "null", "1234567", "12345678", "123456789"};
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    ExportedPairs expected;
    std::vector<std::string> values;
    std::vector<Timestamp> times;
    uint64_t time = random() % 1000;
    for (size_t pick = 0; time < 100'000'000'000'000; time += 1 + random() % (time + 1)) {
      if (random() % 4 == 0) pick = random() % texts.size();
      const std::string& text = values.emplace_back(texts[pick]);
      times.push_back(static_cast<Timestamp>(time));
      expected.emplace_back(
          time, text == "null" ? kStaleMarker : ToBits(std::strtod(text.c_str(), nullptr)));
    }
    ASSERT_EQ(Must(ReadExportedLists(absl::StrJoin(values, ","), absl::StrJoin(times, ","))),
              expected);
  }
}

TEST(VictoriaExport, ATimeWithAnyOtherCharacterIsRefused) {
  for (size_t place = 0; place < 13; ++place) {
    for (const char other : {'/', ':', ' ', 'a', '\xb1', '\xff'}) {
      std::string times = "1776384000000,9776384000000";
      times[place] = other;
      EXPECT_FALSE(ReadExportedLists("1,2", times).ok()) << times;
    }
  }
}

}  // namespace
}  // namespace millrace::formats
