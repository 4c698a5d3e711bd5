// Thirty simulated days of 10,000 series scraped each minute, a tenth of them replaced daily, on a
// real file system with the default options. Prints a line a day.
//
// Usage: month_bench EMPTY_FOLDER

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <random>

#include "base/log.h"
#include "base/text.h"
#include "db/db.h"
#include "storage/batch_builder.h"

namespace millrace {
namespace {

constexpr int kDays = 30;
constexpr uint32_t kTargets = 100;
constexpr uint32_t kSeriesPerTarget = 100;
constexpr Timestamp kFirstScrape = 1'767'225'600'000;

// Half of a target's series are constant; the others are counters and gauges.
class MonthFleet {
 public:
  // Each day another tenth of the targets comes back under a new name.
  void StartDay(int day) {
    builder_.Clear();
    for (uint32_t target = 0; target < kTargets; ++target) {
      const std::string pod = Cat("pod-", target, "-", (day + target % 10) / 10);
      for (uint32_t i = 0; i < kSeriesPerTarget; ++i) {
        builder_.AddSeries(std::vector<LabelView>{{"__name__", Cat("metric_", i / 4)},
                                                  {"job", "fleet"},
                                                  {"part", Cat(i % 4)},
                                                  {"pod", pod}});
      }
    }
  }

  storage::WriteBatch& Scrape(Timestamp time) {
    storage::SampleRows& rows = builder_.batch().rows;
    rows.Clear();
    for (uint32_t series = 0; series < values_.size(); ++series) {
      const uint32_t kind = series % 10;
      double& value = values_[series];
      if (kind >= 5 && kind < 9) value += static_cast<double>(random_() % (kind == 8 ? 1000 : 3));
      if (kind == 9) value = static_cast<double>(random_() % 10'000) / 100;
      rows.AddFloat(series, time + series / kSeriesPerTarget * 571, ToBits(value));
    }
    return builder_.batch();
  }

 private:
  storage::BatchBuilder builder_;
  std::vector<double> values_ = std::vector<double>(kTargets * kSeriesPerTarget, 1);
  std::mt19937_64 random_{1};
};

double AnonymousMegabytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  double kilobytes = 0;
  while (status >> word && word != "RssAnon:") continue;
  status >> kilobytes;
  return kilobytes / 1024;
}

absl::StatusOr<double> TimeLastHour(const db::Db& db, Timestamp now) {
  const auto began = std::chrono::steady_clock::now();
  MR_ASSIGN(const auto list, db.Select({}, {now - kHourMs, now - 1}, {}));
  const auto iter = list->NewIterator();
  size_t samples = 0;
  for (size_t series = 0; series < list->size(); ++series) {
    MR_TRY(iter->Seek(series));
    for (size_t got = 1; got > 0; samples += got) {
      MR_ASSIGN(const storage::SampleBatchView batch, iter->Next());
      got = batch.size();
    }
  }
  if (samples != size_t{60} * kTargets * kSeriesPerTarget)
    return absl::InternalError(Cat("the last hour has ", samples, " samples"));
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began)
      .count();
}

absl::Status RunMonth(const std::string& dir) {
  ManualClock clock(kFirstScrape);
  InlineExecutor commits;
  MR_ASSIGN(const auto db, db::Db::Open({io::PosixFileSystem(), clock, commits}, {.dir = dir}));
  MonthFleet fleet;
  std::puts("day  peak memory, MB  last hour: median, worst ms  blocks  kept, MB  written / kept");
  for (int day = 0; day < kDays; ++day) {
    fleet.StartDay(day);
    double peak_memory = 0;
    std::vector<double> read_ms;
    for (int minute = 1; minute <= 24 * 60; ++minute) {
      absl::Status written;
      db->Write(fleet.Scrape(clock.NowMs()),
                [&written](const storage::WriteResult& result) { written = result.status; });
      MR_TRY(written);
      clock.Advance(kMinuteMs);
      MR_TRY(db->Tick());
      MR_TRY(db->Maintain());
      if (minute % 10 == 0) peak_memory = std::max(peak_memory, AnonymousMegabytes());
      // At every phase of the flushes and compactions.
      if (minute % 70 == 0) {
        MR_ASSIGN(read_ms.emplace_back(), TimeLastHour(*db, clock.NowMs()));
      }
    }
    std::ranges::sort(read_ms);
    const db::DbStats stats = db->stats();
    const auto kept = static_cast<double>(stats.block_bytes);
    std::printf("%3d %16.1f %18.1f %9.1f %7d %9.1f %15.2f\n", day + 1, peak_memory,
                read_ms[read_ms.size() / 2], read_ms.back(), static_cast<int>(stats.blocks),
                kept / 0x1p20, static_cast<double>(stats.block_bytes_written) / kept);
    std::fflush(stdout);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  millrace::ConfigureLog(millrace::LogLevel::kWarn, millrace::LogFormat::kLogfmt);
  const absl::Status status = argc == 2
                                  ? millrace::RunMonth(argv[1])
                                  : absl::InvalidArgumentError("usage: month_bench EMPTY_FOLDER");
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
