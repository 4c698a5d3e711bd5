#include "server/peer_node.h"

#include <random>
#include <set>

#include "api/admin/peer_routes.h"
#include "base/log.h"
#include "base/text.h"
#include "db/limits/memory_guard.h"
#include "http/client/client.h"
#include "io/files.h"

namespace millrace::server {
namespace {

// While a reply takes long, the peer is asked this often whether it still runs.
constexpr std::chrono::seconds kProbeInterval(2);
constexpr int64_t kProbeTimeoutMs = 5 * kSecondMs;

class HttpTransport final : public peers::Transport {
 public:
  HttpTransport(http::HttpClient client, const std::atomic<bool>& is_stopping)
      : client_(std::move(client)), is_stopping_(is_stopping) {}

  absl::StatusOr<std::string> Exchange(std::string_view request, int64_t timeout_ms) override {
    auto probed = std::chrono::steady_clock::now();
    const auto check = [&, limit = LimitTo(timeout_ms)] {
      MR_TRY(limit());
      if (timeout_ms <= kProbeTimeoutMs ||
          std::chrono::steady_clock::now() < probed + kProbeInterval)
        return absl::OkStatus();
      // A refused connection may only mean that the peer is finishing its requests.
      if (absl::IsDeadlineExceeded(Probe("/-/healthy").status()))
        return absl::UnavailableError("the peer has fallen silent");
      probed = std::chrono::steady_clock::now();
      return absl::OkStatus();
    };
    MR_ASSIGN(const std::unique_ptr<http::ClientReply> reply,
              client_.Send({.method = "POST",
                            .target = std::string(api::kPeerPath),
                            .headers = {{"Content-Type", api::kPeerContentType}},
                            .body = request,
                            .follows_redirects = false,
                            .check = check}));
    MR_ASSIGN(std::string body, reply->ReadBody());
    if (reply->status == 200) return body;
    const std::string why = Cat("the peer answers ", reply->status, ": ",
                                Quote(http::TrimAny(std::string_view(body).substr(0, 300), "\n")));
    return reply->status >= 500 ? absl::UnavailableError(why) : absl::PermissionDeniedError(why);
  }

  bool IsReady() override { return Probe("/-/ready").value_or(0) == 200; }

 private:
  std::function<absl::Status()> LimitTo(int64_t timeout_ms) const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(timeout_ms);
    return [this, deadline, timeout_ms] {
      if (is_stopping_) return absl::CancelledError("the server is shutting down");
      if (std::chrono::steady_clock::now() < deadline) return absl::OkStatus();
      return absl::DeadlineExceededError(Cat("no reply within ", FormatDuration(timeout_ms)));
    };
  }

  // Returns the HTTP status.
  absl::StatusOr<int> Probe(const char* path) const {
    MR_ASSIGN(const std::unique_ptr<http::ClientReply> reply,
              client_.Send(
                  {.target = path, .follows_redirects = false, .check = LimitTo(kProbeTimeoutMs)}));
    MR_TRY(reply->ReadBody().status());
    return reply->status;
  }

  const http::HttpClient client_;
  const std::atomic<bool>& is_stopping_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PeerNode>> PeerNode::Prepare(const ServeOptions& options) {
  auto prepared = std::make_unique<PeerNode>();
  std::set<std::string> seen;
  for (const std::string& url : options.peer_urls) {
    http::ClientOptions client = options.peer_client;
    client.url = url;
    client.url_flag = "--peer.url";
    MR_ASSIGN(http::HttpClient connected, http::HttpClient::Create(client));
    if (!seen.insert(url).second) continue;
    prepared->addresses_.push_back(
        {url, std::make_unique<HttpTransport>(std::move(connected), prepared->is_stopping_)});
  }
  if (!seen.empty()) return prepared;
  const std::string dir = io::JoinPath(options.db.dir, peers::kPeersDir);
  MR_ASSIGN(const auto files, io::ListIfPresent(io::PosixFileSystem(), dir));
  if (files.empty()) return nullptr;
  Log(LogLevel::kWarn,
      "this store has had peers, but there is no --peer.url; to leave them for good, stop the "
      "server and remove the folder",
      {{"path", dir}});
  return prepared;
}

absl::Status PeerNode::Start(const db::DbEnvironment& environment, db::Db& db,
                             const ServeOptions& options, db::Resync& resync) {
  const auto maintenance_pause = std::make_shared<TaskPause>();
  peers::PeerOptions chosen = options.peers;
  const uint64_t memory = options.db.memory->shares().limit;
  chosen.page_samples = std::min<uint64_t>(chosen.page_samples, memory / 4096);
  chosen.recent_series = std::min<uint64_t>(chosen.recent_series, memory / 256);
  chosen.memory = options.api.query.shared_memory;
  chosen.metrics = options.api.metrics;
  std::random_device entropy;
  chosen.seed = uint64_t{entropy()} << 32 | entropy();
  chosen.on_gap = [&resync](bool has_gap) { resync.SetGap(has_gap); };
  chosen.on_repair_due = [pause = repair_pause_] { pause->Skip(); };
  chosen.on_flush_due = [maintenance_pause] { maintenance_pause->Skip(); };
  MR_ASSIGN(node_, peers::Node::Open(environment, db, options.db, std::move(chosen),
                                     std::move(addresses_)));
  maintenance_.emplace(
      "peer-upkeep", [this] { return node_->Maintain(); }, maintenance_pause);
  return absl::OkStatus();
}

void PeerNode::BeginRepairs() {
  repair_pause_->Skip();
  repair_.emplace(
      "peer-repair", [this] { return node_->Repair(); }, repair_pause_);
}

void PeerNode::Stop() {
  if (node_ != nullptr) node_->Stop();
  is_stopping_ = true;
}

}  // namespace millrace::server
