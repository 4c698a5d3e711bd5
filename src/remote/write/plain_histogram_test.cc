#include "remote/write/plain_histogram.h"

#include <random>

#include "base/testing/status_matchers.h"
#include "remote/proto/field_reader.h"
#include "remote/write/write_rows.h"

namespace millrace::remote {
namespace {

void PutNumberField(ByteBuffer& out, uint32_t number, uint64_t value) {
  if (value == 0) return;
  PutVarint(out, FieldTag(number, kWireVarint));
  PutVarint(out, value);
}

void PutBytesField(ByteBuffer& out, uint32_t number, const ByteBuffer& bytes) {
  PutVarint(out, FieldTag(number, kWireBytes));
  PutString(out, bytes.view());
}

// Returns the side's observations.
uint64_t PutRandomSide(ByteBuffer& out, uint32_t number, bool is_custom, std::mt19937_64& random) {
  ByteBuffer deltas;
  uint64_t total = 0;
  int64_t last = 0;
  for (uint64_t span = 0, spans = random() % 3; span < spans; ++span) {
    ByteBuffer fields;
    const uint64_t length = random() % 5;
    PutNumberField(fields, 1, span == 0 && !is_custom ? random() % 400 : 2 * (random() % 3));
    PutNumberField(fields, 2, length);
    PutBytesField(out, number, fields);
    for (uint64_t i = 0; i < length; ++i) {
      const auto count = static_cast<int64_t>(random() >> (20 + random() % 44));
      PutSigned(deltas, count - std::exchange(last, count));
      total += count;
    }
  }
  if (!deltas.empty()) PutBytesField(out, number + 1, deltas);
  return total;
}

std::string RandomPlainHistogram(std::mt19937_64& random) {
  const bool is_custom = random() % 3 == 0;
  uint64_t count = is_custom ? 0 : random() % 3;
  ByteBuffer rest;
  PutVarint(rest, FieldTag(3, kWireFixed64));
  PutFixed(rest, random());
  PutNumberField(rest, 4, is_custom ? ZigZag(kCustomBucketsSchema) : random() % 9);
  if (!is_custom) {
    PutVarint(rest, FieldTag(5, kWireFixed64));
    PutFixed(rest, 0x1p-128);
  }
  PutNumberField(rest, 6, count);
  if (!is_custom) count += PutRandomSide(rest, 8, is_custom, random);
  count += PutRandomSide(rest, 11, is_custom, random);
  PutNumberField(rest, 14, random() % 4);
  PutNumberField(rest, 15, random() >> 23);
  if (is_custom) {
    ByteBuffer bounds;
    for (int i = 0; i < 11; ++i) PutFixed(bounds, 0.1 * i - 0.3);
    PutBytesField(rest, 16, bounds);
  }
  PutNumberField(rest, 17, random() % 2 * 1000);
  ByteBuffer message;
  PutNumberField(message, 1, count);
  message.append(rest.view());
  return std::string(message.view());
}

class NoLabels final : public storage::LabelSource {
  absl::Status ReadLabels(uint32_t, std::vector<LabelView>&) const override {
    return absl::OkStatus();
  }
};

TEST(PlainHistogram, TakesOnlyWhatTheGeneralPathTakesAndPacksItTheSame) {
  const std::string unknown_field = "\xf8\x01\x01";  // Forces the general path.
  const NoLabels labels;
  storage::WriteBatch batch;
  RowDecoder general(batch, WriteProtocol::kVersion2, {});
  std::mt19937_64 random(1);
  size_t damaged_and_taken = 0;
  for (int round = 0; round < 40'000; ++round) {
    std::string message = RandomPlainHistogram(random);
    const bool is_damaged = round % 8 != 0;
    if (is_damaged) {
      char& byte = message[random() % message.size()];
      byte = static_cast<char>(round % 2 == 0 ? random() : byte ^ 1 << random() % 8);
      if (round % 16 == 1) message.resize(random() % message.size());
    }
    ByteBuffer packed;
    PlainHistogramTimes times;
    if (!PackPlainHistogram(message, times, packed)) {
      ASSERT_TRUE(is_damaged && packed.empty()) << "round " << round;
      continue;
    }
    damaged_and_taken += is_damaged;
    batch.Clear();
    batch.labels = &labels;
    ASSERT_OK(general.AddHistogram(0, message + unknown_field));
    ASSERT_EQ(batch.rejections.Describe(), "") << "round " << round;
    ASSERT_EQ(batch.rows.bytes.view(), packed.view()) << "round " << round;
    ASSERT_EQ(batch.rows.times[0], times.time);
    ASSERT_EQ(batch.rows.start_time(0), times.start);
  }
  EXPECT_GT(damaged_and_taken, 1000);
}

}  // namespace
}  // namespace millrace::remote
