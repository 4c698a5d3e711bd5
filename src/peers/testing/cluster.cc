#include "peers/testing/cluster.h"

#include "base/text.h"
#include "io/files.h"
#include "peers/protocol/messages.h"
#include "peers/store/series_scan.h"

namespace millrace::peers {

class TestCluster::Wire final : public Transport {
 public:
  Wire(TestCluster& cluster, size_t from, size_t to) : cluster_(cluster), from_(from), to_(to) {}

  absl::StatusOr<std::string> Exchange(std::string_view request, int64_t timeout_ms) override {
    cluster_.before_request(from_, to_);
    const auto is_open = [this] {
      return cluster_.IsUp(from_) && cluster_.IsUp(to_) && !cluster_.cut.contains({from_, to_});
    };
    if (!is_open()) return absl::UnavailableError("no connection");
    if (!cluster_.hung.contains(to_)) {
      stuck_.reset();
    } else if (DecodeRequest(cluster_[to_].options.group, request)->kind != RequestKind::kHello) {
      stuck_.emplace(cluster_[to_].node->answers(), cluster_[to_].db.clock.NowMs());
      cluster_.Advance(timeout_ms);
      return absl::DeadlineExceededError("no reply");
    }
    std::string reply = cluster_[to_].node->Answer(request);
    if (!is_open()) return absl::UnavailableError("the connection broke");
    cluster_.bytes_moved += request.size() + reply.size();
    cluster_.on_reply(reply);
    return reply;
  }

 private:
  TestCluster& cluster_;
  const size_t from_;
  const size_t to_;
  std::optional<RunningWork::Entry> stuck_;  // Its node must not stop meanwhile.
};

TestCluster::TestCluster(size_t size, uint64_t seed) : next_seed_(seed << 16) {
  while (members_.size() < size) members_.push_back(std::make_unique<Member>(next_seed_++));
}

bool TestCluster::IsUp(size_t index) const {
  return members_[index]->node != nullptr && !members_[index]->db.fs.power_is_cut();
}

absl::Status TestCluster::Start(size_t index) {
  Member& member = *members_[index];
  member.node.reset();
  MR_TRY(member.db.Open());
  std::vector<PeerAddress> peers;
  for (size_t other = 0; other < size(); ++other) {
    if (other != index) peers.push_back({Cat(other), std::make_unique<Wire>(*this, index, other)});
  }
  member.options.seed = MixBits(next_seed_++);
  member.options.on_gap = [&member](bool has_gap) { member.has_gap = has_gap; };
  member.options.pause = [this](int64_t ms) { Advance(ms); };
  MR_ASSIGN(member.node, Node::Open({member.db.fs, member.db.clock, member.db.commits}, *member.db,
                                    member.db.options, member.options, std::move(peers)));
  return absl::OkStatus();
}

absl::Status TestCluster::StartAll() {
  for (size_t index = 0; index < size(); ++index) MR_TRY(Start(index));
  return absl::OkStatus();
}

void TestCluster::Stop(size_t index) {
  members_[index]->node.reset();
  members_[index]->db.Close();
}

void TestCluster::Kill(size_t index) {
  members_[index]->db.fs.CutPowerAtCall(1);
  members_[index]->node.reset();
  members_[index]->db.Kill();
}

void TestCluster::LosePower(size_t index) {
  members_[index]->db.fs.CutPowerAtCall(1);
  members_[index]->node.reset();
  members_[index]->db.LosePower();
}

void TestCluster::LoseDisk(size_t index) {
  auto emptied = std::make_unique<Member>(next_seed_++);
  emptied->db.options = members_[index]->db.options;
  emptied->options = members_[index]->options;
  emptied->db.clock.Advance(now_ms_ - db::TestDb::kStart);
  members_[index] = std::move(emptied);
}

absl::StatusOr<TestCluster::Backup> TestCluster::BackUp(size_t index) {
  db::TestDb& db = members_[index]->db;
  MR_ASSIGN(const std::string name, db->CreateSnapshot(/*skip_head=*/false));
  const std::string dir = Cat(db.options.dir, "/snapshots/", name, "/");
  Backup backup;
  for (const std::string part : {"", "blocks/"}) {
    const std::string folder = dir + part;
    MR_ASSIGN(const auto files, io::ListIfPresent(db.fs, folder.substr(0, folder.size() - 1)));
    for (const io::DirEntry& file : files) {
      if (file.is_dir) continue;
      MR_ASSIGN(backup[part + file.name], io::ReadFile(db.fs, folder + file.name));
    }
  }
  MR_TRY(db->DeleteSnapshot(name));
  return backup;
}

absl::Status TestCluster::Restore(size_t index, const Backup& backup) {
  LoseDisk(index);
  db::TestDb& db = members_[index]->db;
  for (const auto& [name, contents] : backup) {
    const std::string path = io::JoinPath(db.options.dir, name);
    const std::string dir = path.substr(0, path.rfind('/'));
    MR_TRY(io::MakeDirs(db.fs, dir));
    MR_TRY(io::ReplaceFile(db.fs, dir, path.substr(dir.size() + 1), contents));
  }
  return absl::OkStatus();
}

void TestCluster::Advance(int64_t ms) {
  now_ms_ += ms;
  for (const auto& member : members_) member->db.clock.Advance(ms);
}

absl::Status TestCluster::Settle(int rounds) {
  Advance(PeerOptions().interval_ms + kSecondMs);
  absl::Status status;
  for (int round = 0; round < rounds; ++round) {
    for (size_t index = 0; index < size(); ++index) {
      if (IsUp(index)) status.Update(members_[index]->node->Compare());
    }
  }
  return status;
}

absl::StatusOr<storage::StoreContents> TestCluster::Read(size_t index) {
  MR_ASSIGN(const auto list, AsView(members_[index]->db->Pin())->SelectStored({}, {}, {}));
  return storage::ReadContents(*list);
}

}  // namespace millrace::peers
