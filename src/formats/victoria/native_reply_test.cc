#include "formats/victoria/native_reply.h"

#include "base/bytes.h"
#include "base/testing/status_matchers.h"
#include "base/text.h"

namespace millrace::formats {
namespace {

// Three samples of a series, 10 ms apart, with the values 0.4, 0.6 and 0.7.
std::string NativeEntry(std::string_view metric, Timestamp first, char precision_bits = 64) {
  ByteBuffer block;
  for (const int64_t number : {first, first + 20, int64_t{4}}) PutSigned(block, number);
  block.append(std::string{3, 1, 2, 5, precision_bits, 1, 20, 2, 4, 1});
  ByteBuffer entry;
  const std::string name = Cat(metric, "\1");
  for (const std::string_view part : {std::string_view(name), block.view()}) {
    PutFixed(entry, __builtin_bswap32(part.size()));
    entry.append(part);
  }
  return std::string(entry.view());
}

absl::StatusOr<std::string> ReadNativeEntries(const std::string& entries, TimeRange range = {},
                                              size_t max_blocks = 10) {
  const std::string reply = std::string(16, '\0') + entries;
  StringSource in(reply);
  std::string read;
  const auto add = [&](uint64_t, LabelsView labels, const storage::SampleBatchView& batch) {
    for (size_t i = 0; i < batch.size(); ++i)
      read += Cat(labels[0].value, batch.times[i], "=", FromBits(batch.values[i]), " ");
    return absl::OkStatus();
  };
  const auto invalid = [&](size_t count, std::string_view) { read += Cat(count, " invalid "); };
  MR_TRY(ReadVictoriaNativeExport(in, range, {add, invalid}, max_blocks).status());
  return read;
}

TEST(VictoriaNativeExport, ReadsTheSamplesInTheRange) {
  EXPECT_EQ(Must(ReadNativeEntries(NativeEntry("a", 0) + NativeEntry("b", 100) +
                                       NativeEntry("\xff", 5) + NativeEntry("c", 111),
                                   {10, 110})),
            "a10=0.6 a20=0.7 b100=0.4 b110=0.6 2 invalid ");
}

TEST(VictoriaNativeExport, BlocksMayComeInAnyOrderButMayNotOverlap) {
  const std::string apart = NativeEntry("a", 42) + NativeEntry("a", 0) + NativeEntry("b", 20);
  EXPECT_OK(ReadNativeEntries(apart + NativeEntry("a", 21)).status());
  for (const Timestamp first : {20, 22}) {
    EXPECT_THAT(ReadNativeEntries(apart + NativeEntry("a", first)).status(),
                FailsWith(absl::StatusCode::kAborted, "overlap"));
  }
}

TEST(VictoriaNativeExport, WhatItCannotVouchForIsLeftToJson) {
  const auto is_left = [](const auto& read) { return absl::IsUnimplemented(read.status()); };
  const std::string entry = NativeEntry("a", 0);
  for (size_t size = 1; size < entry.size(); ++size) {
    EXPECT_TRUE(is_left(ReadNativeEntries(entry.substr(0, size)))) << size;
    EXPECT_TRUE(is_left(ReadNativeEntries(entry.substr(0, size) + "timeout exceeded\n"))) << size;
  }
  EXPECT_TRUE(is_left(ReadNativeEntries(NativeEntry("a", 0, /*precision_bits=*/8))));
  EXPECT_TRUE(is_left(ReadNativeEntries(entry + NativeEntry("b", 0), {}, /*max_blocks=*/1)));
}

}  // namespace
}  // namespace millrace::formats
