#include "shipping/testing/simulation.h"

#include <array>
#include <cstdlib>
#include <iostream>

#include <absl/cleanup/cleanup.h>

#include "base/text.h"
#include "shipping/log_entry.h"
#include "shipping/testing/lineage.h"

namespace millrace::shipping {
namespace {

using State = Lineage::State;
using Verb = BucketRoute::Verb;

constexpr int kSteps = 60;
constexpr int64_t kMaxLagMs = 20 * kSecondMs;

struct Machine {
  Machine(objstore::Bucket& bucket, uint64_t seed) : node(bucket, seed) {}

  TestNode node;
  bool has_opened = false;  // Its disk has the store.
  // After a crash, the disk has a state from `synced` to `attempted`.
  State synced = 0;
  State acknowledged = 0;
  State attempted = 0;

  bool is_busy = false;    // In a step, perhaps between two of its requests.
  bool is_frozen = false;  // Its threads do not run.
  bool is_shipping = false;
  bool was_replaced = false;
};

class World {
 public:
  World(uint64_t seed, SimulationCounts& counts, const BucketRoute::Lies& lies)
      : random_(seed),
        counts_(counts),
        bucket_(seed),
        machines_{{{bucket_, 2 * seed}, {bucket_, 2 * seed + 1}}} {
    grace_ms_ = OneIn(2) ? kHourMs : kDayMs;
    if (!OneIn(4)) faults_ = {.fails = 0.03, .loses_reply = 0.03, .delays = 0.03};
    bucket_.SetFaults(faults_);
    for (Machine& machine : machines_) {
      TestNode& node = machine.node;
      node.route.lies = lies;
      node.route.before_call = [this, &machine](Verb verb, std::string_view key) {
        return Interrupt(machine, verb, key);
      };
      node.options.grace_ms = grace_ms_;
      node.options.sleep = [this](int64_t ms) { Pass(ms); };
      if (OneIn(2)) node.options.max_backlog_bytes = 200;
      if (OneIn(3)) node.db.options.sync = db::SyncMode::kInterval;
      node.db.options.wal = {.first_segment_bytes = 16 << 10, .max_segment_bytes = 32 << 10};
    }
  }

  absl::Status Run() {
    for (int step = 0; step < kSteps && breach_.ok(); ++step, ++counts_.steps) {
      Machine& usual = machines_[TakesWrites(machines_[1]) && !TakesWrites(machines_[0]) ? 1 : 0];
      Step(OneIn(5) ? Other(usual) : usual);
    }
    counts_.bucket_faults += bucket_.counters().faults;
    if (breach_.ok()) Recover();
    return breach_;
  }

 private:
  uint64_t Below(uint64_t end) { return random_() % end; }
  bool OneIn(uint64_t count) { return Below(count) == 0; }
  int64_t Now() const { return machines_[0].node.db.clock.NowMs(); }
  Machine& Other(const Machine& machine) { return machines_[&machine == machines_.data() ? 1 : 0]; }
  static bool TakesWrites(const Machine& machine) {
    return machine.node.is_running() && machine.node.shipper->CheckIsWriter().ok();
  }
  void Advance(int64_t ms) {
    for (Machine& machine : machines_) machine.node.db.clock.Advance(ms);
  }
  void Require(bool holds, std::string_view what) {
    if (!holds) breach_.Update(absl::InternalError(ToAbsl(what)));
  }
  bool RequireOk(const absl::Status& status, std::string_view what) {
    breach_.Update(Annotate(status, what));
    return status.ok();
  }

  template <typename... Pieces>
  void Trace(const Machine& machine, const Pieces&... pieces) const {
    if (is_tracing_)
      std::cout << Cat(Now() - db::TestDb::kStart, " machine ", &machine - machines_.data(), ": ",
                       pieces..., "\n");
  }

  // For checks, which must neither fail nor change the run.
  [[nodiscard]] auto Calm() {
    const bool was_calm = std::exchange(is_calm_, true);
    bucket_.SetFaults({});
    return absl::Cleanup([this, was_calm] {
      is_calm_ = was_calm;
      if (!was_calm) bucket_.SetFaults(faults_);
    });
  }

  // Between two requests, the other machine may do anything, and this one's other threads run.
  absl::Status Interrupt(Machine& machine, Verb verb, std::string_view key) {
    Trace(machine, "request ", static_cast<int>(verb), " ", key);
    if (verb == Verb::kDelete) ++counts_.deleted_objects;
    if (is_calm_) return absl::OkStatus();
    if (machine.node.db.fs.power_is_cut()) return absl::UnavailableError("the process is gone");
    if (verb == Verb::kGet && key.starts_with(kBlocksPrefix))
      return absl::OkStatus();  // In a read.
    if (!is_alone_ && !Other(machine).is_busy && OneIn(12)) {
      for (uint64_t left = 1 + Below(3); left > 0; --left) Step(Other(machine));
    }
    if (machine.is_shipping && OneIn(8)) {
      machine.is_shipping = false;
      Change(machine);
      if (verb == Verb::kPut && key.starts_with(kBlocksPrefix)) {
        Advance(15 * kSecondMs);
        machine.node.shipper->Ship().IgnoreError();
      }
      machine.is_shipping = true;
    }
    return absl::OkStatus();
  }

  void Step(Machine& machine) {
    machine.is_busy = true;
    TestNode& node = machine.node;
    // A start that failed may have fetched the store already.
    if (!machine.has_opened && !node.db.fs.OpenForReading("data/MANIFEST").ok())
      machine.synced = shipped_;
    if (OneIn(25)) node.db.fs.CutPowerAtCall(1 + Below(40));
    if (!node.is_running()) {
      Start(machine).IgnoreError();
    } else if (!TakesWrites(machine) && OneIn(3)) {
      OneIn(2) ? Crash(machine) : LoseDisk(machine);
    } else if (const uint64_t choice = Below(100); choice < 42) {
      Change(machine);
    } else if (choice < 72) {
      machine.is_busy = false;
      Pass(OneIn(8) ? static_cast<int64_t>(Below(3 * grace_ms_ / 2))
                    : static_cast<int64_t>(Below(40'000)));
    } else if (choice < 77) {
      node.route.is_cut = !node.route.is_cut && OneIn(2);
    } else if (choice < 83) {
      machine.is_frozen = !machine.is_frozen && OneIn(2);
    } else if (choice < 87) {
      Purge(machine);
    } else if (choice < 90) {
      CheckRestore();
    } else if (choice < 92) {
      CheckReads(machine);
    } else if (choice < 94) {
      Stop(machine);
    } else {
      choice < 97 ? Crash(machine) : LoseDisk(machine);
    }
    if (node.db.fs.power_is_cut()) Crash(machine);
    node.db.fs.CutPowerAtCall(0);
    machine.is_busy = false;
  }

  // Returns whether it was acknowledged.
  bool Apply(Machine& machine, const std::function<void(Samples&)>& change,
             absl::FunctionRef<absl::Status()> send) {
    if (machine.node.db.fs.power_is_cut()) return false;
    machine.attempted = lineage_.Add(machine.acknowledged, Now(), change);
    const absl::Status status = send();
    Trace(machine, "state ", machine.attempted, " of ", lineage_.samples(machine.attempted).size(),
          " samples: ", status.ToString());
    Advance(1);
    if (status.ok()) {
      machine.acknowledged = machine.attempted;
      if (machine.node.db.options.sync == db::SyncMode::kAlways) machine.synced = machine.attempted;
    } else if (!machine.node.db.fs.power_is_cut()) {
      machine.attempted = machine.acknowledged;
    }
    return status.ok();
  }

  bool Write(Machine& machine, const std::string& name) {
    const Timestamp time = OneIn(3) ? db::TestDb::kStart - static_cast<int64_t>(Below(3)) : Now();
    const auto value = static_cast<double>(++writes_);
    return Apply(
        machine,
        [&](Samples& samples) {
          samples[{name, time}] = ToBits(value);
        },
        [&] {
          return machine.node.db.Write(name, {{time, value}}).status;
        });
  }

  void Sync(Machine& machine) {
    machine.node.db->Tick().IgnoreError();
    if (!machine.node.db.fs.power_is_cut()) machine.synced = machine.acknowledged;
  }

  bool Delete(Machine& machine, const std::string& name) {
    Sync(machine);  // Otherwise the delete may outlast earlier writes of other series.
    return Apply(
        machine,
        [&](Samples& samples) {
          std::erase_if(samples, [&](const auto& one) { return one.first.first == name; });
        },
        [&] { return machine.node.db->Delete({SelectorOf(name)}, {}); });
  }

  void Change(Machine& machine) {
    const std::string name = Cat("series_", Below(4));
    if (const uint64_t choice = Below(10); choice < 7) {
      Write(machine, name);
    } else if (choice < 8) {
      Delete(machine, name);
    } else {
      machine.node.db->Flush().IgnoreError();
      if (OneIn(2)) machine.node.db->Maintain().IgnoreError();
    }
  }

  // Whether both the log's newest entry and its newest point are this process's.
  bool Leads(const Machine& machine) {
    const auto calm = Calm();
    const auto log = ListEntries(bucket_, kLogPrefix, 12, {}).value();
    const auto point = std::ranges::find_if(log, &EntryId::is_point);
    return point != log.end() && point->writer == log.front().writer &&
           point->writer.tag == machine.node.options.tag;
  }

  void NoteShipped(State state) {
    if (lineage_.Descends(shipped_, state)) return;
    Require(lineage_.Descends(state, shipped_), "the leading writer lacks what was shipped");
    shipped_ = state;
  }

  void Tick(Machine& machine) {
    TestNode& node = machine.node;
    machine.is_busy = true;
    Sync(machine);
    node.db->Maintain().IgnoreError();
    machine.is_shipping = true;
    node.shipper->Ship().IgnoreError();
    node.shipper->Upload(*node.db).IgnoreError();
    machine.is_shipping = false;
    machine.is_busy = false;
    Advance(1);
    if (node.db.fs.power_is_cut()) return Crash(machine);
    const ShippingState state = node.shipper->state();
    if (state.phase == ShippingState::Phase::kReplaced &&
        !std::exchange(machine.was_replaced, true))
      ++counts_.replaced_writers;
    Trace(machine, "lag ", state.lag_ms, ", shipped ", shipped_, " ", state.error);
    if (!Leads(machine)) return;
    NoteShipped(lineage_.LastBefore(machine.acknowledged, Now() - state.lag_ms));
    has_begun_ |= state.phase == ShippingState::Phase::kShipping;
    if (has_begun_ && state.lag_ms == 0) moments_.emplace_back(Now(), machine.acknowledged);
    Advance(1);
  }

  // A long time passes in one leap.
  void Pass(int64_t ms) {
    do {
      const int64_t step_ms = ms > kMinuteMs ? ms : std::min(ms, 8 * kSecondMs);
      Advance(step_ms);
      ms -= step_ms;
      for (Machine& machine : machines_)
        if (machine.node.is_running() && !machine.is_busy && !machine.is_frozen) Tick(machine);
    } while (ms > 0);
  }

  std::optional<Samples> Read(Machine& machine) {
    const auto calm = Calm();
    const bool was_cut = std::exchange(machine.node.route.is_cut, false);
    machine.node.db.fs.CutPowerAtCall(0);
    absl::StatusOr<Samples> samples = ReadSamples(*machine.node.db);
    machine.node.route.is_cut = was_cut;
    if (samples.ok()) return *std::move(samples);
    // A successor may have deleted the blocks of one that has not noticed it yet.
    if (!machine.node.db.fs.power_is_cut() && Leads(machine)) RequireOk(samples.status(), "a read");
    return std::nullopt;
  }

  void CheckReads(Machine& machine) {
    const std::optional<Samples> found = Read(machine);
    Require(!found || *found == lineage_.samples(machine.acknowledged),
            "a read differs from what was acknowledged");
  }

  absl::Status Start(Machine& machine) {
    machine.is_frozen = machine.was_replaced = false;
    absl::Status status = machine.node.Start();
    Trace(machine, "start from state ", machine.synced, " on: ", status.ToString());
    Advance(1);
    if (!status.ok()) {
      Require(!db::IsDamage(status) || !Leads(machine), Cat("a start failed: ", status.message()));
      counts_.refused_starts += absl::IsFailedPrecondition(status) ? 1 : 0;
      if (OneIn(3)) machine.node.route.is_cut = false;
      if (absl::IsFailedPrecondition(status) && OneIn(2)) LoseDisk(machine);
      return status;
    }
    const std::optional<Samples> found = Read(machine);
    if (!found) {
      LoseDisk(machine);
      return absl::UnavailableError("it was replaced");
    }
    const std::optional<State> state =
        machine.has_opened ? lineage_.Find(*found, machine.synced, machine.attempted)
                           : lineage_.Find(*found, machine.synced);
    Require(state.has_value(), machine.has_opened ? "a restart lost acknowledged data"
                                                  : "a new disk lacks shipped data");
    Trace(machine, "has ", found->size(), " samples, state ", state.value_or(0));
    if (!std::exchange(machine.has_opened, true) && !found->empty()) ++counts_.takeovers;
    machine.synced = machine.acknowledged = machine.attempted = state.value_or(0);
    return status;
  }

  void Stop(Machine& machine) {
    const absl::Status status = machine.node.Stop();
    if (status.ok() && Leads(machine)) NoteShipped(machine.acknowledged);
  }

  void Crash(Machine& machine) {
    ++counts_.crashes;
    Trace(machine, "crash");
    OneIn(2) ? machine.node.Kill() : machine.node.LosePower();
  }

  void LoseDisk(Machine& machine) {
    counts_.lost_disks += machine.has_opened ? 1 : 0;
    Trace(machine, "lost disk");
    machine.node.LoseDisk();
    machine.has_opened = false;
    machine.synced = shipped_;
  }

  void CheckRestore() {
    std::erase_if(moments_, [&](const auto& moment) { return moment.first < Now() - grace_ms_; });
    if (moments_.empty()) return;
    const auto calm = Calm();
    const auto [time_ms, state] = moments_[Below(moments_.size())];
    db::TestDb restored;
    if (!RequireOk(RestoreInto(bucket_, time_ms, restored).status(), "a restore")) return;
    Require(ReadSamples(*restored).value_or(Samples()) == lineage_.samples(state),
            "a restore differs from its moment");
    ++counts_.restores;
  }

  void Purge(Machine& machine) {
    const std::string secret = Cat("secret_", ++writes_, "_");
    if (!Write(machine, secret)) return;
    if (OneIn(2)) machine.node.db->Flush().IgnoreError();
    Advance(15 * kSecondMs);
    Tick(machine);
    machine.is_busy = true;
    if (!machine.node.is_running() || !Delete(machine, secret)) return;
    bucket_.Settle();  // A put that arrives after the purge stays until the next sweep.
    const bool was_alone = std::exchange(is_alone_, true);
    moments_.clear();
    if (OneIn(2)) bucket_.SetFaults({});  // It takes many requests.
    const absl::Status purged = machine.node.db->CleanTombstones();
    bucket_.SetFaults(faults_);
    is_alone_ = was_alone;
    Advance(1);
    if (!purged.ok()) return;
    ++counts_.purges;
    uint64_t blocks = 0;
    for (const auto& [key, bytes] : bucket_.objects()) {
      Require(bytes.find(secret) == bytes.npos, Cat(key, " holds a purged series"));
      blocks += key.starts_with(kBlocksPrefix) ? 1 : 0;
    }
    Require(blocks == machine.node.db->stats().blocks, "a replaced block outlasted a purge");
  }

  // All faults end. Some server must then get the store, keep up, and hand all of it on.
  void Recover() {
    const auto calm = Calm();
    bucket_.Settle();
    for (Machine& machine : machines_) {
      machine.is_frozen = machine.node.route.is_cut = false;
      machine.node.db.fs.CutPowerAtCall(0);
    }
    Pass(kMinuteMs);
    Pass(kMinuteMs);
    Machine& writer = machines_[machines_[1].node.is_running() && Leads(machines_[1]) ? 1 : 0];
    if (!writer.node.is_running() || !Leads(writer)) {
      LoseDisk(machines_[0]);
      LoseDisk(machines_[1]);
      const absl::Status started = Start(writer);
      // Without a point, nothing was ever shipped.
      if (absl::IsFailedPrecondition(started) && shipped_ == 0) return;
      if (!RequireOk(started, "the last start")) return;
    }
    Machine& heir = Other(writer);
    Require(!heir.node.is_running() || !heir.node.db.Write("late", {{Now(), 1}}).status.ok(),
            "two servers take writes");
    LoseDisk(heir);
    Require(absl::IsFailedPrecondition(Start(heir)), "a second server was not refused");
    Require(Write(writer, "last"), "the last write was refused");
    CheckRestore();
    if (OneIn(2)) {
      RequireOk(writer.node.Stop(), "the last stop");
    } else {
      for (int64_t ms = 0; ms < kMaxLagMs; ms += 4 * kSecondMs) Pass(4 * kSecondMs);
      LoseDisk(writer);
    }
    NoteShipped(writer.acknowledged);
    LoseDisk(heir);
    RequireOk(Start(heir), "the heir's start");
  }

  std::mt19937_64 random_;
  SimulationCounts& counts_;
  objstore::SimBucket bucket_;
  objstore::SimBucketFaults faults_;
  int64_t grace_ms_ = 0;
  const bool is_tracing_ = std::getenv("MILLRACE_SIM_TRACE") != nullptr;
  bool has_begun_ = false;  // Restore points begin with the first one that is confirmed.
  bool is_calm_ = false;
  bool is_alone_ = false;  // The other machine stays out of this step.
  uint64_t writes_ = 0;

  Lineage lineage_;
  State shipped_ = 0;                               // No later writer may lack it.
  std::vector<std::pair<int64_t, State>> moments_;  // At which all was shipped.
  absl::Status breach_;
  std::array<Machine, 2> machines_;
};

}  // namespace

absl::Status Simulate(uint64_t seed, SimulationCounts& counts, const BucketRoute::Lies& lies) {
  return Annotate(World(seed, counts, lies).Run(), Cat("seed ", seed));
}

}  // namespace millrace::shipping
