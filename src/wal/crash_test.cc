#include <random>

#include "base/log.h"
#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "io/files.h"
#include "io/testing/sim_file_system.h"
#include "wal/testing/open_and_replay.h"
#include "wal/wal.h"

namespace millrace::wal {
namespace {

// Uses a WAL at random, with faults, and compares each replay with a plain list.
class CrashRun {
 public:
  CrashRun(uint64_t seed, std::string_view ignored_syncs) : random_(seed), fs_(seed) {
    ConfigureLog(LogLevel::kError, {});
    MR_CHECK(io::MakeDirs(fs_, "log").ok());
    fs_.IgnoreSyncs(ignored_syncs);
  }

  absl::Status Run(int crashes) {
    for (int crash = 0; crash < crashes; ++crash) {
      MR_TRY(Reopen());
      for (uint64_t steps = Below(16); steps > 0 && !fs_.power_is_cut(); --steps) Step();
      Crash();
    }
    return absl::OkStatus();
  }

 private:
  struct Entry {
    std::string record;
    WalPosition end;  // Known for the last record of an append, and after a replay.
  };

  uint64_t Below(uint64_t bound) { return random_() % bound; }

  void PlanFault() {
    if (Below(5) == 0) fs_.FailCall(1 + Below(12));
    if (Below(20) == 0) fs_.CutPowerAtCall(1 + Below(16));
    if (Below(20) == 0) fs_.SetCapacity(fs_.used_bytes() + Below(30'000));
    if (Below(5) == 0) fs_.SetCapacity(1 << 30);
  }

  void Step() {
    PlanFault();
    if (Below(6) == 0) {
      Release();
    } else {
      Append();
    }
  }

  void Append() {
    std::vector<std::string> records(Below(4));
    for (std::string& record : records) {
      record = Cat(++serial_, ":");
      record.resize(record.size() + Below(Below(20) == 0 ? 50'000 : 5'000), 'a' + serial_ % 26);
    }
    const bool sync = Below(3) != 0;
    const auto end =
        wal_->Append(std::vector<std::string_view>(records.begin(), records.end()), sync);
    if (!end.ok()) {
      if (!records.empty()) refused_.push_back(records);
      return;
    }
    if (sync || !records.empty()) refused_.clear();
    for (const std::string& record : records) entries_.push_back({record});
    if (!records.empty()) entries_.back().end = *end;
    if (sync) durable_ = entries_.size();
  }

  // As after a flush, which may cover records that the WAL has not synced.
  void Release() {
    const size_t count = Below(entries_.size() + 1);
    if (count == 0 || entries_[count - 1].end == WalPosition()) return;
    from_ = entries_[count - 1].end;
    entries_.erase(entries_.begin(), entries_.begin() + count);
    durable_ -= std::min(durable_, count);
    wal_->Release(from_, /*recycle=*/Below(4) != 0).IgnoreError();
  }

  void Crash() {
    if (Below(4) == 0) wal_.reset();
    if (Below(2) == 0) {
      fs_.KillProcess();
    } else {
      fs_.PowerLoss();
      has_lost_power_ = true;
    }
    wal_.reset();
  }

  absl::Status Reopen() {
    while (true) {
      std::vector<Entry> replayed;
      const auto keep = [&](std::string_view record, WalPosition end) {
        replayed.push_back({std::string(record), end});
        return absl::OkStatus();
      };
      PlanFault();
      const uint64_t errors = fs_.counters().injected_errors;
      auto opened = OpenAndReplay(fs_, "log", from_, {16 << 10, 48 << 10}, keep);
      if (opened.ok()) {
        wal_ = *std::move(opened);
        return Compare(std::move(replayed));
      }
      if (!fs_.power_is_cut() && fs_.counters().injected_errors == errors) return opened.status();
      Crash();
    }
  }

  absl::Status Compare(std::vector<Entry> replayed) {
    if (replayed.size() < (has_lost_power_ ? durable_ : entries_.size())) {
      return absl::DataLossError("an acknowledged record is lost");
    }
    std::vector<std::string> extra;
    for (size_t i = 0; i < replayed.size(); ++i) {
      if (i >= entries_.size()) {
        extra.push_back(replayed[i].record);
      } else if (replayed[i].record != entries_[i].record ||
                 (entries_[i].end != WalPosition() && entries_[i].end != replayed[i].end)) {
        return absl::DataLossError(Cat("record ", i, " differs"));
      }
    }
    const auto starts_with_extra = [&](const std::vector<std::string>& records) {
      return std::ranges::mismatch(extra, records).in1 == extra.end();
    };
    if (!extra.empty() && std::ranges::none_of(refused_, starts_with_extra)) {
      return absl::DataLossError("a dropped record came back");
    }
    entries_ = std::move(replayed);
    durable_ = entries_.size();
    refused_.clear();
    has_lost_power_ = false;
    return absl::OkStatus();
  }

  std::mt19937_64 random_;
  io::SimFileSystem fs_;
  std::unique_ptr<Wal> wal_;
  uint64_t serial_ = 0;
  WalPosition from_;
  std::vector<Entry> entries_;                     // What was appended after `from_`.
  size_t durable_ = 0;                             // How many of them must survive a power loss.
  std::vector<std::vector<std::string>> refused_;  // Failed appends that may yet be replayed.
  bool has_lost_power_ = false;
};

TEST(WalCrashes, ReplayAgreesWithAPlainList) {
  const uint64_t first_seed = 400 * GTEST_FLAG_GET(random_seed);
  for (uint64_t seed = first_seed; seed < first_seed + 400; ++seed) {
    ASSERT_OK(CrashRun(seed, "").Run(/*crashes=*/25)) << "seed " << seed;
  }
}

TEST(WalCrashes, TheSimulationCatchesAMissingSync) {
  for (const std::string_view ignored : {".wal", "spare"}) {
    int caught = 0;
    for (uint64_t seed = 0; seed < 10; ++seed)
      caught += CrashRun(seed, ignored).Run(25).ok() ? 0 : 1;
    EXPECT_GT(caught, 0) << ignored;
  }
}

}  // namespace
}  // namespace millrace::wal
