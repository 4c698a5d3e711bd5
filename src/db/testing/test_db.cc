#include "db/testing/test_db.h"

#include <future>
#include <stdexcept>

#include "base/log.h"
#include "io/files.h"

namespace millrace::db {
namespace {

void ThrowUnlessOk(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace

void HoldingExecutor::Post(Task task) { is_holding_ ? held_.push_back(std::move(task)) : task(); }

void HoldingExecutor::Release() {
  is_holding_ = false;
  for (Task& task : std::exchange(held_, {})) task();
}

void AddContents(const storage::StoreContents& contents, storage::BatchBuilder& builder) {
  storage::SampleRows& rows = builder.batch().rows;
  for (const auto& [labels, series] : contents) {
    const uint32_t number = builder.AddSeries(labels.view());
    for (const auto& [time, sample] : series.samples) {
      sample.histogram ? rows.AddHistogram(number, time, *sample.histogram, sample.start_time)
                       : rows.AddFloat(number, time, sample.value, sample.start_time);
    }
    for (const Exemplar& exemplar : series.exemplars)
      rows.AddExemplar(number, exemplar.time, exemplar.value, exemplar.labels.view());
  }
}

storage::StoreContents ContentsOf(std::string_view labels, const Points& points) {
  storage::StoreContents contents;
  storage::ModelSeries& series = contents[LabelsOf(labels)];
  for (const auto& [time, value] : points) series.samples[time] = storage::FloatSample(value);
  return contents;
}

storage::WriteResult WriteAndWait(storage::Appender& sink, const storage::StoreContents& contents,
                                  const std::vector<MetricMetadata>& metadata) {
  storage::BatchBuilder builder;
  AddContents(contents, builder);
  builder.batch().metadata.assign(metadata.begin(), metadata.end());
  std::promise<storage::WriteResult> promise;
  std::future<storage::WriteResult> future = promise.get_future();
  sink.Write(builder.batch(), [promise = std::move(promise)](storage::WriteResult result) mutable {
    promise.set_value(std::move(result));
  });
  return future.get();
}

TestDb::TestDb(uint64_t seed)
    : fs(seed),
      options{.dir = "data",
              .head_image_wal_bytes = 0,
              .head_image_ratio = UINT64_MAX,
              .disk_reserve_bytes = 32 << 10,
              .wal = {.first_segment_bytes = 32 << 10, .max_segment_bytes = 64 << 10}} {
  ConfigureLog(LogLevel::kOff, LogFormat::kLogfmt);
}

absl::Status TestDb::Open() {
  Close();
  MR_ASSIGN(db_, Db::Open({fs, clock, commits}, options));
  return absl::OkStatus();
}

absl::Status TestDb::OpenForWrites() {
  Close();
  MR_ASSIGN(db_, Db::OpenForWrites({fs, clock, commits}, options));
  return absl::OkStatus();
}

void TestDb::Close() {
  commits.Release();
  db_.reset();
}

void TestDb::Halt() {
  fs.CutPowerAtCall(1);
  fs.Space(options.dir).IgnoreError();
  Close();
}

void TestDb::Kill() {
  Halt();
  fs.KillProcess();
}

void TestDb::LosePower() {
  Halt();
  fs.PowerLoss();
}

storage::WriteResult TestDb::Write(std::string_view labels, const Points& points) {
  return WriteAndWait(*db_, ContentsOf(labels, points));
}

void TestDb::Put(std::string_view labels, const Points& points) {
  const storage::WriteResult result = Write(labels, points);
  ThrowUnlessOk(result.status);
  if (result.rejections.total() > 0) throw std::runtime_error(result.rejections.Describe());
}

void TestDb::PutAndFlush(std::string_view labels, const Points& points) {
  Put(labels, points);
  ThrowUnlessOk(db_->Flush());
}

void TestDb::RunPeriodicTasks(int64_t after_ms) {
  clock.Advance(after_ms);
  ThrowUnlessOk(db_->Tick());
  ThrowUnlessOk(db_->Maintain());
}

absl::StatusOr<Points> TestDb::TryRead(std::string_view selector, TimeRange range) {
  MR_ASSIGN(const storage::StoreContents contents,
            storage::ReadContents(*db_, SelectorOf(selector), range));
  Points points;
  for (const auto& [labels, series] : contents) {
    for (const auto& [time, sample] : series.samples)
      points.emplace_back(time, std::bit_cast<double>(sample.value));
  }
  return points;
}

Points TestDb::Read(std::string_view selector, TimeRange range) {
  absl::StatusOr<Points> points = TryRead(selector, range);
  ThrowUnlessOk(points.status());
  return *std::move(points);
}

size_t TestDb::CountStored(std::string_view selector) {
  const auto contents = storage::ReadContents(*db_->PinWithExpired(), SelectorOf(selector));
  ThrowUnlessOk(contents.status());
  size_t samples = 0;
  for (const auto& [labels, series] : *contents) samples += series.samples.size();
  return samples;
}

std::vector<std::string> TestDb::Files(std::string_view part) {
  const std::string dir = io::JoinPath(options.dir, part);
  const absl::StatusOr<std::vector<io::DirEntry>> entries = fs.List(dir);
  ThrowUnlessOk(entries.status());
  std::vector<std::string> paths;
  for (const io::DirEntry& entry : *entries) paths.push_back(io::JoinPath(dir, entry.name));
  return paths;
}

absl::StatusOr<VerifyReport> TestDb::Verify() {
  return VerifyDataDir(fs, options.dir, [](uint64_t, uint64_t) {});
}

}  // namespace millrace::db
