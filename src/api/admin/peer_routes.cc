#include "api/admin/peer_routes.h"

#include "api/envelope.h"
#include "peers/node.h"

namespace millrace::api {
namespace {

JsonObject PeerJson(const peers::PeerStatus& peer) {
  const peers::Repaired& repaired = peer.repaired;
  return JsonObject()
      .Quoted("url", peer.name)
      .Quoted("state", peers::NameOfState(peer.state))
      .Quoted("error", peer.error)
      .Number("lastContact", peer.last_contact_ms)
      .Number("lastSync", peer.last_sync_ms)
      .Json("lagSeconds", Cat(peer.lag_ms / 1000, ".", peer.lag_ms % 1000 / 100))
      .Number("receivedBytes", peer.received_bytes)
      .Json("repaired", JsonObject()
                            .Number("samples", repaired.samples)
                            .Number("exemplars", repaired.exemplars)
                            .Number("metadata", repaired.metadata)
                            .Number("deletes", repaired.deletes)
                            .Number("replaced", repaired.replaced)
                            .Number("conflicts", repaired.ties));
}

}  // namespace

void PeerRoutes::Answer(const db::Db& db, const http::RequestView& request,
                        http::ResponseWriter& writer) {
  peers::Node* const node = node_;
  if (node == nullptr) {
    // An empty caller waits for a peer that refuses it, which is of use only if that has samples.
    const db::DbStats stats = db.stats();
    const bool is_empty = stats.blocks + stats.closed_heads + stats.head_samples == 0;
    return writer.Reply(
        http::Response::Text(is_empty ? 503 : 404, "this node has no peers (--peer.url)"));
  }
  Task answer = [node, &writer, body = std::string(request.body)] {
    writer.Reply(http::Response(200, kPeerContentType, node->Answer(body)));
  };
  if (!answers_.TryPost(std::move(answer), kThreads))
    writer.Reply(http::Response::TryAgain("too many peers' requests are waiting"));
}

void PeerRoutes::AnswerStatus(const http::RequestView&, http::ResponseWriter& writer) const {
  const peers::Node* const node = node_;
  const peers::NodeStatus status = node != nullptr ? node->status() : peers::NodeStatus();
  writer.Reply(ApiSuccess(JsonObject()
                              .Quoted("group", status.group)
                              .Bool("ready", !status.has_gap)
                              .Number("unconfirmedDeletes", status.unconfirmed_deletes)
                              .Number("mendedBlocks", status.mended_blocks)
                              .Json("peers", JsonList(status.peers, PeerJson))));
}

}  // namespace millrace::api
