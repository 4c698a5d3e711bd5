#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "db/db.h"
#include "db/tools/verify.h"
#include "io/testing/sim_file_system.h"
#include "storage/batch_builder.h"
#include "storage/testing/model_store.h"

namespace millrace::db {

// Runs tasks inside Post(), except between Hold() and Release(). Writes then stay in flight, and
// share a commit. For one thread.
class HoldingExecutor final : public Executor {
 public:
  void Post(Task task) override;
  size_t concurrency() const override { return 1; }

  void Hold() { is_holding_ = true; }
  void Release();

 private:
  bool is_holding_ = false;
  std::deque<Task> held_;
};

// Floats of one series.
using Points = std::vector<std::pair<Timestamp, double>>;

// Adds the samples and exemplars of `contents` to the batch.
void AddContents(const storage::StoreContents& contents, storage::BatchBuilder& builder);
storage::StoreContents ContentsOf(std::string_view labels, const Points& points);

// Waits for the result.
storage::WriteResult WriteAndWait(storage::Appender& sink, const storage::StoreContents& contents,
                                  const std::vector<MetricMetadata>& metadata = {});

// A database in the directory "data" of a simulated disk, with a clock that stands still. Its calls
// that return no status throw on an error, which fails the test.
class TestDb {
 public:
  // A partition of any width that a test uses starts here.
  static constexpr Timestamp kStart = 20'000 * kDayMs;

  // Set `options`, then call Open().
  explicit TestDb(uint64_t seed = 1);
  ~TestDb() { Close(); }

  // Closes it first, if it is open.
  absl::Status Open();
  absl::Status OpenForWrites();
  void Close();
  // Ends the process at once; Open() starts the next.
  void Kill();
  void LosePower();

  Db* operator->() { return db_.get(); }
  Db& operator*() { return *db_; }

  storage::WriteResult Write(std::string_view labels, const Points& points);
  // Write(), which must store all of it.
  void Put(std::string_view labels, const Points& points);
  void PutAndFlush(std::string_view labels, const Points& points);
  // Lets time pass, then ticks and maintains.
  void RunPeriodicTasks(int64_t after_ms = 0);

  // The floats of the series that match, one series after another.
  absl::StatusOr<Points> TryRead(std::string_view selector, TimeRange range = {});
  Points Read(std::string_view selector, TimeRange range = {});
  // Also counts the samples that have expired, and are still on the disk.
  size_t CountStored(std::string_view selector);

  // The paths of the files in a part of the data directory, sorted.
  std::vector<std::string> Files(std::string_view part);
  absl::StatusOr<VerifyReport> Verify();

  io::SimFileSystem fs;
  ManualClock clock{kStart};
  HoldingExecutor commits;
  DbOptions options;

 private:
  void Halt();

  std::unique_ptr<Db> db_;
};

}  // namespace millrace::db
