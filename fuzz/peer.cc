// What a peer sends: a request, and then the replies to some comparisons, without their checksums.

#include <algorithm>
#include <utility>

#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/target.h"
#include "io/testing/sim_file_system.h"
#include "peers/node.h"
#include "peers/protocol/messages.h"
#include "storage/batch_builder.h"
#include "storage/testing/model_store.h"

namespace millrace {
namespace {

constexpr Timestamp kPeerClockMs = 20'000 * kDayMs + kMinuteMs;

class PeerCall final : public peers::Transport {
 public:
  using Function = std::function<absl::StatusOr<std::string>(std::string_view)>;

  explicit PeerCall(Function call) : call_(std::move(call)) {}
  absl::StatusOr<std::string> Exchange(std::string_view request, int64_t) override {
    return call_(request);
  }

 private:
  const Function call_;
};

struct FuzzedPeer {
  FuzzedPeer(uint64_t seed, PeerCall::Function call) {
    const db::DbOptions options = {
        .dir = "data",
        .disk_reserve_bytes = 0,
        .wal = {.first_segment_bytes = 16 << 10, .max_segment_bytes = 32 << 10}};
    store = Require(db::Db::Open({fs, clock, commits}, options));
    std::vector<peers::PeerAddress> others;
    others.push_back({"other", std::make_unique<PeerCall>(std::move(call))});
    node = Require(peers::Node::Open({fs, clock, commits}, *store, options,
                                     {.page_samples = 2,
                                      .recent_series = 4,
                                      .seed = seed,
                                      .pause = [this](int64_t ms) { clock.Advance(ms); }},
                                     std::move(others)));
  }

  // With a histogram, an exemplar and metadata.
  void Put(std::string_view labels, Timestamp time) const {
    storage::BatchBuilder builder;
    const Labels parsed = LabelsOf(labels);
    const uint32_t series = builder.AddSeries(parsed.view());
    storage::SampleRows& rows = builder.batch().rows;
    rows.AddFloat(series, time, ToBits(0.5), time - 1);
    rows.AddHistogram(series, time + 1, HistogramOf({1, 2}));
    rows.AddExemplar(series, time, ToBits(1), parsed.view());
    builder.batch().metadata.push_back({labels.substr(0, 1)});
    store->Write(builder.batch(), [](const storage::WriteResult& done) { Require(done.status); });
  }

  io::SimFileSystem fs{1};
  ManualClock clock{kPeerClockMs};
  InlineExecutor commits;
  std::unique_ptr<db::Db> store;
  std::unique_ptr<peers::Node> node;
};

void PutOwnSamples(const FuzzedPeer& peer) {
  peer.Put(R"(a{job="x"})", kPeerClockMs - kSecondMs);
  peer.Put(R"(b{job="x"})", kPeerClockMs - kDayMs);
}

void FuzzPeer(std::string_view input) {
  const std::vector<std::string_view> parts = SplitParts(input);
  size_t next = 1;
  FuzzedPeer peer(1, [&](std::string_view) -> absl::StatusOr<std::string> {
    if (next >= parts.size()) return absl::UnavailableError("the input has ended");
    ByteBuffer reply;
    reply.append(parts[next++]);
    peers::SealReply(reply);
    return std::string(reply.view());
  });
  PutOwnSamples(peer);
  const storage::StoreContents before = Require(storage::ReadContents(*peer.store));

  const std::string answer = peer.node->Answer(ExactCopy(parts.empty() ? "" : parts[0]).view());
  std::string_view sealed = answer;
  MR_CHECK(peers::UnsealReply(sealed));
  if (Require(storage::ReadContents(*peer.store)) != before)
    ReportFinding("a request has changed the node that answers it");

  // A block with the right checksums may still be malformed, and a read of it then says so.
  for (int round = 0; round < 3 && next < parts.size(); ++round)
    Succeeded(peer.node->Compare(), {kDamagedFile, kBadInput});
  Succeeded(storage::ReadContents(*peer.store).status(), {kDamagedFile});
  Require(peer.store->Flush());
}

// Each request of a real repair, and all its replies.
std::vector<std::string> PeerSeeds() {
  FuzzedPeer source(2, [](std::string_view) { return absl::UnavailableError("down"); });
  source.Put(R"(c{job="old"})", kPeerClockMs - 300 * kDayMs);
  Require(
      source.store->Delete({SelectorOf(R"({job=~"y|z"})")}, {.min = kPeerClockMs - 2 * kDayMs}));
  Require(source.store->Flush());
  source.clock.Advance(kPeerClockMs - source.clock.NowMs());  // The delete has waited for its peer.
  source.Put(R"(d{job="x"})", kPeerClockMs - kDayMs);
  source.Put(R"(a{job="x"})", kPeerClockMs - 2 * kSecondMs);

  std::vector<std::string> seeds;
  std::string replies;
  const FuzzedPeer peer(1, [&](std::string_view request) {
    seeds.emplace_back(request);
    std::string reply = source.node->Answer(request);
    replies.append(kPartSeparator).append(reply, 0, reply.size() - sizeof(uint32_t));
    return reply;
  });
  PutOwnSamples(peer);
  for (int round = 0; round < 2; ++round) Require(peer.node->Compare());
  seeds.push_back(seeds.front() + replies);
  return seeds;
}

}  // namespace

const FuzzTarget kPeerTarget = {"peer", FuzzPeer, PeerSeeds};

}  // namespace millrace
