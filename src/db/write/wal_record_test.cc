#include "db/write/wal_record.h"

#include <random>

#include "base/testing/status_matchers.h"
#include "model/serialization.h"
#include "model/testing/sample_values.h"

namespace millrace::db {
namespace {

// Starts as a valid record with one series.
class StoredRecord : public ::testing::Test {
 protected:
  absl::Status Read() {
    index::SeriesIndex written;
    const SeriesId id = written.Intern({&label, 1});
    ByteBuffer bytes;
    EncodeRecordBody(rows, {&id, 1}, metadata, bytes);
    EncodeRecordSeries(generation, written, 0, 1, bytes);
    WalRecord record;
    MR_TRY(record.DecodeStored(bytes.view()));
    index::SeriesIndex read;
    return record.InternSeries(read, [](SeriesId, SeriesId) {});
  }
  void ExpectMalformed() {
    EXPECT_THAT(Read(), FailsWith(absl::StatusCode::kDataLoss, "malformed"));
  }

  LabelView label = {"a", "1"};
  storage::SampleRows rows;
  std::vector<std::string_view> metadata;
  Generation generation = 1;
};

TEST_F(StoredRecord, HasValidHistograms) {
  const Histogram valid = HistogramOf({1, 2});
  rows.AddHistogram(0, 1, valid);
  EXPECT_OK(Read());

  rows.AddHistogram(0, 2, valid);
  rows.bytes[rows.histograms.back().packed.offset] |= 8;  // An unknown flag.
  ExpectMalformed();

  for (const Histogram& invalid : {Histogram{.count = 1}, {.schema = kMaxSchema + 1}}) {
    rows.Clear();
    rows.AddHistogram(0, 1, invalid);
    ExpectMalformed();
  }
}

TEST_F(StoredRecord, HasCanonicalLabels) {
  for (const LabelView bad : {LabelView{"", "1"}, {"a", ""}, {"a", "\xff"}}) {
    rows.Clear();
    label = bad;
    ExpectMalformed();
    label = {"a", "1"};
    rows.AddExemplar(0, 1, 0, {&label, 1});
    EXPECT_OK(Read());
    rows.AddExemplar(0, 1, 0, {&bad, 1});
    ExpectMalformed();
  }
}

TEST_F(StoredRecord, HasMetadataInItsOneForm) {
  metadata = {"\1m\1\1h\1u"};
  EXPECT_OK(Read());
  for (const std::string_view bad : {"\1m\1\1h\1u+", "\1m\1\1h", "\1m\77\1h\1u"}) {
    metadata = {bad};
    ExpectMalformed();
  }
}

TEST_F(StoredRecord, HasAGenerationWithASuccessor) {
  generation = UINT64_MAX;
  ExpectMalformed();
}

TEST(WalRecord, KeepsRowsWhoseStepsRepeatOrChange) {
  const std::vector<SeriesId> ids = {0, 1, 2, 300};
  const std::vector<int64_t> steps = {0, 1, 15'000, 15'128, -15'000, int64_t{1} << 47, kMaxTime};
  std::mt19937_64 random(1);
  storage::SampleRows rows;
  uint32_t series = 0;
  int64_t step = 0;
  for (Timestamp time = 0; rows.size() < 3000; time = WrappingAdd(time, step)) {
    if (random() % 4 == 0) series = random() % ids.size();
    if (random() % 4 == 0) step = steps[random() % steps.size()];
    rows.AddFloat(series, time, random() % 2 == 0 ? 0 : random());
  }
  ByteBuffer bytes;
  EncodeRecordBody(rows, ids, {}, bytes);
  for (const uint64_t generation_first_and_count : {1, 301, 0})
    PutVarint(bytes, generation_first_and_count);
  WalRecord record;
  ASSERT_OK(record.Decode(bytes.view()));
  ASSERT_EQ(record.rows.size(), rows.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    ASSERT_EQ(std::tuple(record.rows.series[row], record.rows.times[row], record.rows.values[row]),
              std::tuple(ids[rows.series[row]], rows.times[row], rows.values[row]));
  }
}

}  // namespace
}  // namespace millrace::db
