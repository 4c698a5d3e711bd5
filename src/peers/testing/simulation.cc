#include "peers/testing/simulation.h"

#include <random>

#include "base/text.h"
#include "db/retention/retention.h"
#include "model/selector_text.h"
#include "peers/testing/cluster.h"
#include "peers/testing/ledger.h"

namespace millrace::peers {
namespace {

constexpr int kSimulatedSteps = 32;
constexpr size_t kNobody = SIZE_MAX;
// The second has all labels of the first, so a selector for just the first must say so.
constexpr std::array kSimulatedSeries = {R"(a{job="x"})", R"(a{job="x",pod="1"})", R"(a{job="y"})",
                                         R"(b{job="x"})"};
constexpr std::array kSimulatedSelectors = {"a", R"({job="x"})", R"(a{pod=""})", R"({job=~"y|z"})"};

class ClusterRun {
 public:
  ClusterRun(uint64_t seed, PlantedFault fault, SimulationCounts& counts)
      : random_(seed), cluster_(2 + seed % 2, seed), counts_(counts) {
    const db::RetentionPolicy shared = OneIn(3) ? RandomRetention() : db::RetentionPolicy();
    for (size_t node = 0; node < cluster_.size(); ++node) {
      db::DbOptions& options = cluster_[node].db.options;
      options.retention = OneIn(6) ? RandomRetention() : shared;
      options.disk_reserve_bytes = 0;
      options.wal = {.first_segment_bytes = 16 << 10, .max_segment_bytes = 32 << 10};
      cluster_[node].options.page_samples = OneIn(2) ? 1 + Below(8) : 1000;
      if (OneIn(3)) cluster_[node].options.hashes_in_manifest = 0;
      if (OneIn(2)) cluster_[node].options.backfill_samples = 1;
      cluster_[node].options.fault = fault;
    }
    cluster_.Advance(static_cast<int64_t>(Below(kDayMs)));
  }

  absl::Status Run() {
    MR_TRY(cluster_.StartAll());
    cluster_.before_request = [this](size_t from, size_t) {
      if (!serves_client_ && OneIn(12)) Step(/*comparing=*/from);
    };
    for (int step = 0; step < kSimulatedSteps && failure_.ok(); ++step) Step(kNobody);
    MR_TRY(failure_);
    cluster_.before_request = [](size_t, size_t) {};
    return Recover();
  }

  const std::string& steps() const { return steps_; }

 private:
  uint64_t Below(uint64_t limit) { return random_() % limit; }
  bool OneIn(uint64_t chances) { return Below(chances) == 0; }
  int64_t BelowMs(int64_t limit) { return static_cast<int64_t>(Below(limit)); }

  template <typename... Pieces>
  void Note(size_t node, const Pieces&... pieces) {
    steps_ += Cat("\n", cluster_.now_ms(), " node ", node, ": ", pieces...);
  }

  db::RetentionPolicy RandomRetention() {
    db::RetentionPolicy policy = {.keep_ms = (2 + BelowMs(8)) * kDayMs};
    if (OneIn(2)) policy.rules.push_back({SelectorOf("b"), (1 + BelowMs(10)) * kDayMs});
    return policy;
  }

  // The node that is `comparing` is in the midst of that, and cannot be stopped from here.
  void Step(size_t comparing) {
    const std::array<int64_t, 8> pauses = {9,         9,         9,         kSecondMs,
                                           kSecondMs, kMinuteMs, kMinuteMs, kDayMs / 4};
    cluster_.Advance(3 + BelowMs(comparing == kNobody ? pauses[Below(pauses.size())] : 9));
    const size_t node = Below(cluster_.size());
    const uint64_t choice = Below(100);
    if (choice < 33) return Write();
    if (choice < 40) return Partition(node);
    if (!cluster_.IsUp(node)) return node == comparing ? void() : Restart(node);
    if (choice < 48) return Delete(node);
    if (choice < 58) return Maintain(node);
    if (choice < 67) return PlanFault(node);
    if (node == comparing) return;
    if (choice < 72) return Crash(node);
    if (choice < 74) return LoseDisk(node);
    if (choice < 76) return Damage(node);
    if (choice < 80) return Restore(node);
    if (comparing != kNobody) return;
    Note(node, "compares");
    cluster_[node].node->Compare().IgnoreError();
    Note(node, "has compared");
  }

  Ledger::Key RandomKey() {
    if (!used_.empty() && OneIn(2))
      return used_[used_.size() - 1 - Below(std::min<size_t>(used_.size(), 8))];
    const std::array<int64_t, 6> ages = {BelowMs(20 * kSecondMs), BelowMs(20 * kSecondMs),
                                         BelowMs(2 * kHourMs),    BelowMs(12 * kDayMs),
                                         BelowMs(12 * kDayMs),    -BelowMs(kMinuteMs)};
    return {LabelsOf(kSimulatedSeries[Below(kSimulatedSeries.size())]),
            cluster_.now_ms() - ages[Below(ages.size())]};
  }

  void Write() {
    const size_t known = used_.size();
    WriteTo([this] { return RandomKey(); });
    if (!OneIn(3)) return;
    cluster_.Advance(3 + BelowMs(kSecondMs));
    WriteTo([&] { return used_[known]; });  // A correction at once.
  }

  // One request, to some of the nodes.
  void WriteTo(absl::FunctionRef<Ledger::Key()> choose_key) {
    storage::StoreContents contents;
    std::map<Ledger::Key, storage::ModelSample> written;
    for (uint64_t count = 1 + Below(3); count > 0; --count) {
      Ledger::Key key = used_.emplace_back(choose_key());
      // All differ, and a later one is not greater, which would let it win a tie.
      last_value_ = (last_value_ + 6151) % 10007;
      storage::ModelSample sample = storage::FloatSample(last_value_);
      if (OneIn(8)) {
        key.exemplar = {key.time, sample.value, LabelsOf(Cat(R"({id=")", last_value_, R"("})"))};
        contents[key.series].exemplars.insert(*key.exemplar);
        written[key] = {};
        continue;
      }
      if (OneIn(6)) {
        sample = storage::HistogramSample(HistogramOf({static_cast<uint64_t>(last_value_)}));
        sample.histogram->reset_hint = static_cast<ResetHint>(Below(4));
      }
      if (OneIn(6)) sample.start_time = key.time - 1 - BelowMs(3);
      written[key] = contents[key.series].samples[key.time] = sample;
    }
    const uint64_t targets = 1 + Below((1 << cluster_.size()) - 1);
    for (size_t node = 0; node < cluster_.size(); ++node) {
      if ((targets >> node & 1) == 0 || !cluster_.IsUp(node)) continue;
      const storage::WriteResult result = db::WriteAndWait(*cluster_[node].db, contents);
      for (const auto& [key, sample] : written) {
        const bool is_stored = result.status.ok() && (result.rejections.total() == 0 ||
                                                      key.time >= CutoffOf(node, key.series));
        ledger_.AddWrite(key, sample, {node, cluster_.now_ms(), is_stored});
        Note(node, is_stored ? "writes " : "fails to write ", FormatLabels(key.series.view()),
             " at ", key.time, key.exemplar.has_value() ? " (exemplar)" : "");
      }
    }
  }

  void Delete(size_t node) {
    storage::DeletePredicate deletion = {
        .any_of = {SelectorOf(kSimulatedSelectors[Below(kSimulatedSelectors.size())])}};
    if (OneIn(4)) deletion.any_of.push_back(SelectorOf("b"));
    if (OneIn(3)) deletion.range.min = RandomKey().time;
    if (OneIn(3)) deletion.range.max = std::max(deletion.range.min, RandomKey().time);
    const int64_t sent_ms = cluster_.now_ms();
    serves_client_ = true;
    const bool is_done = cluster_[node].db->Delete(deletion.any_of, deletion.range).ok();
    serves_client_ = false;
    Note(node, is_done ? "deletes " : "fails to delete ", FormatSelector(deletion.any_of[0]),
         deletion.any_of.size() > 1 ? " and b " : " ", deletion.range.min, " to ",
         deletion.range.max);
    ledger_.AddDelete(std::move(deletion), {node, sent_ms, is_done}, cluster_.now_ms());
    ++counts_.deletes;
    if (!OneIn(2)) return;
    cluster_.Advance(3 + BelowMs(kSecondMs));
    WriteTo([this] { return RandomKey(); });
  }

  void Maintain(size_t node) {
    db::TestDb& db = cluster_[node].db;
    const bool cleans = OneIn(4);
    Note(node, cleans ? "cleans tombstones" : "flushes");
    serves_client_ = true;
    (cleans ? db->CleanTombstones() : db->Flush()).IgnoreError();
    serves_client_ = false;
    if (cleans) ledger_.CleanTombstones(node);
    db->Maintain().IgnoreError();
    cluster_[node].node->Maintain().IgnoreError();
  }

  void Partition(size_t node) {
    const size_t other = (node + 1 + Below(cluster_.size() - 1)) % cluster_.size();
    if (!cluster_.cut.empty() && OneIn(2)) {
      Note(node, "the network heals");
      return cluster_.cut.clear();
    }
    Note(node, "cannot reach ", other);
    cluster_.cut.insert({node, other});
    if (OneIn(2)) cluster_.cut.insert({other, node});
    ++counts_.partitions;
  }

  void PlanFault(size_t node) {
    const uint64_t call = 1 + Below(60);
    const bool is_cut = OneIn(2);
    Note(node, is_cut ? "will lose power at call " : "will fail call ", call);
    is_cut ? cluster_[node].db.fs.CutPowerAtCall(call) : cluster_[node].db.fs.FailCall(call);
  }

  void Crash(size_t node) {
    if (cluster_[node].node == nullptr) return;
    Note(node, "crashes");
    CountRepairs(node);
    OneIn(2) ? cluster_.Kill(node) : cluster_.LosePower(node);
    ++counts_.crashes;
  }

  void Restart(size_t node) {
    Crash(node);
    Note(node, "starts");
    failure_.Update(cluster_.Start(node));
  }

  void LoseDisk(size_t node) {
    Note(node, "loses its disk");
    cluster_.LoseDisk(node);
    ledger_.LoseSamples(node);
    ledger_.LoseDeletes(node);
    ++counts_.lost_disks;
  }

  // From a bucket that is up to date.
  void Restore(size_t node) {
    const absl::StatusOr<TestCluster::Backup> backup = cluster_.BackUp(node);
    if (!backup.ok()) return;
    Note(node, "loses its disk, and is restored");
    failure_.Update(cluster_.Restore(node, *backup));
    ledger_.Restore(node);
    ++counts_.restores;
  }

  void Damage(size_t node) {
    Crash(node);
    db::TestDb& db = cluster_[node].db;
    const auto files = db.fs.List("data/blocks");
    if (!files.ok() || files->empty()) return;
    const io::DirEntry& file = (*files)[Below(files->size())];
    constexpr uint64_t kHeaderBytes = 8;  // A changed version is no damage.
    if (file.size <= kHeaderBytes) return;
    Note(node, "finds damage in ", file.name);
    failure_.Update(
        db.fs.FlipByte("data/blocks/" + file.name, kHeaderBytes + Below(file.size - kHeaderBytes)));
    ledger_.LoseSamples(node);
  }

  void CountRepairs(size_t node) {
    const NodeStatus status = cluster_[node].node->status();
    counts_.mended_blocks += status.mended_blocks;
    for (const PeerStatus& peer : status.peers) {
      counts_.repaired_samples += peer.repaired.samples;
      counts_.conflicts += peer.repaired.replaced + peer.repaired.ties;
    }
  }

  Timestamp CutoffOf(size_t node, const Labels& series) {
    const int64_t now_ms = cluster_.now_ms();
    return db::RetentionCutoffs(cluster_[node].db.options.retention, now_ms, now_ms)
        .CutoffFor(series.view());
  }

  absl::Status Recover() {
    cluster_.cut.clear();
    for (size_t node = 0; node < cluster_.size(); ++node) {
      if (!cluster_.IsUp(node)) Restart(node);
      MR_TRY(failure_);
      cluster_[node].db.fs.CutPowerAtCall(0);
      cluster_[node].db.fs.FailCall(0);
    }
    cluster_.Advance(2 * kMinuteMs);  // No sample lies in the future now.
    // A sample at the end makes each retention count from there.
    const int64_t end_ms = cluster_.now_ms() + PeerOptions().interval_ms + kSecondMs;
    const Ledger::Key last = {LabelsOf("last"), end_ms};
    for (size_t node = 0; node < cluster_.size(); ++node) {
      MR_TRY(cluster_[node].db->Maintain().ok() ? absl::OkStatus() : cluster_.Start(node));
      MR_TRY(cluster_[node].db.Write("last", {{end_ms, 1}}).status);
      ledger_.AddWrite(last, storage::FloatSample(1), {node, cluster_.now_ms(), true});
    }
    // A delete cannot be finished before the damage that it meets is mended.
    cluster_.Settle(/*rounds=*/1).IgnoreError();
    for (int round = 0; round < 3; ++round) {
      for (size_t node = 0; node < cluster_.size(); ++node) MR_TRY(cluster_[node].node->Compare());
    }

    std::vector<storage::StoreContents> held(cluster_.size());
    for (size_t node = 0; node < cluster_.size(); ++node) {
      CountRepairs(node);
      MR_TRY(Annotate(CheckStatus(cluster_[node].node->status()), Cat("node ", node)));
      MR_ASSIGN(held[node], cluster_.Read(node));
      MR_TRY(Annotate(ledger_.Check(node, held[node], std::bind_front(&ClusterRun::CutoffOf, this)),
                      Cat("node ", node)));
      for (size_t other = 0; other < node; ++other) {
        if (KeptBy(other, held[node]) != KeptBy(node, held[other]))
          return absl::InternalError(Cat("nodes ", other, " and ", node, " differ"));
      }
    }
    return absl::OkStatus();
  }

  static absl::Status CheckStatus(const NodeStatus& status) {
    for (const PeerStatus& peer : status.peers) {
      if (peer.state != PeerState::kInSync)
        return absl::InternalError(Cat("a peer is ", NameOfState(peer.state), ": ", peer.error));
    }
    if (status.unconfirmed_deletes > 0) return absl::InternalError("a delete is not confirmed");
    return status.has_gap ? absl::InternalError("it is not ready") : absl::OkStatus();
  }

  storage::StoreContents KeptBy(size_t node, storage::StoreContents contents) {
    for (auto& [labels, series] : contents) {
      const Timestamp cutoff = CutoffOf(node, labels);
      series.samples.erase(series.samples.begin(), series.samples.lower_bound(cutoff));
      std::erase_if(series.exemplars, [cutoff](const Exemplar& one) { return one.time < cutoff; });
    }
    std::erase_if(contents,
                  [](const auto& entry) { return entry.second == storage::ModelSeries(); });
    return contents;
  }

  std::mt19937_64 random_;
  TestCluster cluster_;
  SimulationCounts& counts_;
  Ledger ledger_;
  std::vector<Ledger::Key> used_;
  int last_value_ = 0;
  // The requests of a delete or a cleaning start no steps, which could stop their node.
  bool serves_client_ = false;
  std::string steps_;
  absl::Status failure_;
};

}  // namespace

absl::Status Simulate(uint64_t seed, SimulationCounts& counts, PlantedFault fault) {
  ClusterRun run(seed, fault, counts);
  absl::Status outcome = run.Run();
  if (outcome.ok()) return outcome;
  return absl::InternalError(Cat("seed ", seed, ": ", outcome.ToString(), ", after:", run.steps()));
}

}  // namespace millrace::peers
