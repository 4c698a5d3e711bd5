#include "shipping/publisher.h"

#include <cstdlib>

#include "base/text.h"
#include "db/tools/resync.h"

namespace millrace::shipping {
namespace {

// A check for a successor after every point would take a third more requests.
constexpr int64_t kIntervalsBetweenChecks = 2;
// A request that hangs must not hold up the log for long.
constexpr std::chrono::seconds kRequestPatience(30);

objstore::CallContext ForOneRequest(objstore::CallContext context) {
  context.deadline =
      std::min(context.deadline, std::chrono::steady_clock::now() + kRequestPatience);
  return context;
}

}  // namespace

Publisher::Publisher(const ShippingEnvironment& environment, const ShippingOptions& options,
                     std::unique_ptr<LogWriter> log, Backlog& backlog, CounterMetric& sent_bytes)
    : environment_(environment),
      options_(options),
      log_(std::move(log)),
      backlog_(backlog),
      sent_bytes_(sent_bytes),
      newest_(log_->membership().confirmed) {
  if (!newest_) return;
  next_ = newest_->point;
  manifest_ = newest_->manifest;
}

absl::Status Publisher::Put(const EntryId& id, std::string_view bytes,
                            const objstore::CallContext& context) {
  MR_TRY(environment_.bucket.Put(id.Key(), bytes, ForOneRequest(context)));
  sent_bytes_.Add(bytes.size());
  return absl::OkStatus();
}

absl::StatusOr<EntryId> Publisher::PutRun(const RecordRun* run, int64_t time_ms,
                                          const objstore::CallContext& context) {
  MR_ASSIGN(const EntryId id, log_->Reserve(EntryKind::kRecords, time_ms));
  MR_TRY(Put(id, EncodeEntry(nullptr, run).view(), context));
  if (run != nullptr) backlog_.NoteShipped(*run, id);
  return id;
}

absl::Status Publisher::PutPointOf(const Shipment& shipment, const db::Manifest& manifest,
                                   const Request& request, const objstore::CallContext& context) {
  if (std::string bytes = db::EncodeManifest(manifest); bytes != manifest_) {
    MR_ASSIGN(const EntryId id, log_->Reserve(EntryKind::kManifest, shipment.time_ms));
    MR_TRY(Put(id, bytes, context));
    next_.manifest = id;
    manifest_ = std::move(bytes);
  }
  // The bucket's store keeps its first id, even if the directory gets a new identity.
  if (next_.store_id.empty()) next_.store_id = shipment.store_id;
  Point point = next_;
  point.runs = shipment.shipped;
  point.end = shipment.end;
  const auto is_needed = [&](const RecordRun& run) {
    return run.last.generation >= manifest.first_generation;
  };
  const auto add = [&](const RecordRun& run, const EntryId& id) {
    point.end = run.last;
    if (is_needed(run)) point.runs.push_back({id, run.last.generation, run.packed.size()});
  };
  // The last run goes in the point's own object. One that is in blocks already serves only to
  // restore an earlier time, and stays apart so that a purge can delete it.
  const RecordRun* last = nullptr;
  for (const auto& run : shipment.runs) {
    if (run == shipment.runs.back() && is_needed(*run)) {
      last = run.get();
    } else {
      MR_ASSIGN(const EntryId id, PutRun(run.get(), shipment.time_ms, context));
      add(*run, id);
    }
  }
  MR_ASSIGN(
      const EntryId id,
      log_->Reserve(request.is_last ? EntryKind::kLastPoint : EntryKind::kPoint, shipment.time_ms));
  if (last != nullptr) add(*last, id);
  if (!newest_ || request.purged > point.purged) point.oldest = id;
  point.purged = std::min(std::max(point.purged, request.purged), manifest.last_tombstone);
  MR_TRY(Put(id, EncodeEntry(&point, last).view(), context));

  if (last != nullptr) backlog_.NoteShipped(*last, id);
  backlog_.NotePoint();
  next_.oldest = point.oldest;
  next_.purged = point.purged;
  newest_ = ShippedPoint{id, std::move(point), manifest_};
  return absl::OkStatus();
}

absl::Status Publisher::Confirm(const objstore::CallContext& context) {
  MR_TRY(log_->CheckIsHighest(ForOneRequest(context)));
  const std::optional<ShippedPoint>& before = log_->membership().confirmed;
  if (!newest_ || (before && before->id == newest_->id)) return absl::OkStatus();
  const ShippedPoint& point = *newest_;
  // The check says nothing of a point from before the last claim.
  if (point.id.writer != log_->membership().writer) return absl::OkStatus();
  const bool has_new_manifest = !before || before->point.manifest != point.point.manifest;
  MR_TRY(log_->Update([&](Membership& membership) { membership.confirmed = point; }));
  if (!has_new_manifest) return absl::OkStatus();
  MR_ASSIGN(const db::Manifest manifest,
            db::DecodeManifest(point.manifest, "the shipped manifest"));
  for (const db::BlockEntry& block : manifest.blocks) options_.on_block_shipped(block.name);
  return absl::OkStatus();
}

absl::Status Publisher::Publish(const Request& request, const objstore::CallContext& context) {
  if (log_->standing() != LogWriter::Standing::kWriter) {
    MR_ASSIGN(const int64_t wait_ms, log_->Claim(/*has_store=*/true, ForOneRequest(context)));
    if (wait_ms > 0) return log_->Refusal();
  }
  // Read first, so that the point that ends a refill has all that was copied.
  MR_ASSIGN(const bool is_refilling, db::HasResyncMarker(environment_.fs, options_.dir));
  next_.is_refilling = is_refilling || (next_.is_refilling && backlog_.progress().has_copies);
  const Shipment shipment = backlog_.Take();
  const bool had_point = log_->membership().confirmed.has_value();
  if (shipment.manifest) {
    MR_TRY(PutPointOf(shipment, *shipment.manifest, request, context));
  } else {
    if (shipment.runs.empty()) MR_TRY(PutRun(nullptr, shipment.time_ms, context).status());
    for (const auto& run : shipment.runs)
      MR_TRY(PutRun(run.get(), shipment.time_ms, context).status());
  }
  const bool is_due =
      !confirmed_ms_ || (newest_ && !had_point) ||
      std::abs(shipment.time_ms - *confirmed_ms_) >= kIntervalsBetweenChecks * options_.interval_ms;
  if (!is_due && !request.confirms) return absl::OkStatus();
  MR_TRY(Confirm(context));
  confirmed_ms_ = shipment.time_ms;
  return absl::OkStatus();
}

}  // namespace millrace::shipping
