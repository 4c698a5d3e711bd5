#include "shipping/log_writer.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"

namespace millrace::shipping {
namespace {

constexpr size_t kPageKeys = 1000;
// More than one, so that a stray object does not hide the log.
constexpr size_t kNewestKeys = 16;
constexpr size_t kMaxRememberedClaims = 64;
// A writer counts as dead after this many of its intervals, and a margin for its timer.
constexpr int64_t kSilentIntervals = 3;
constexpr int64_t kTimerMarginMs = 2 * kSecondMs;

}  // namespace

absl::Status LogWriter::Update(absl::FunctionRef<void(Membership&)> edit) {
  Membership edited = membership_;
  edit(edited);
  MR_TRY(SaveMembership(environment_.fs, options_.dir, edited));
  membership_ = std::move(edited);
  return absl::OkStatus();
}

absl::Status LogWriter::Refusal() const {
  const std::string& bucket = environment_.bucket.name();
  if (standing_ == Standing::kContested)
    return absl::UnavailableError(Cat("another server or store has claimed ", bucket));
  if (standing_ != Standing::kReplaced) return absl::OkStatus();
  return absl::UnavailableError(
      Cat("this server was replaced: another has continued its store in ", bucket,
          ". To save what it had not shipped, stop it and run `millrace restore ", options_.dir,
          " --unshipped --storage.tsdb.path=NEW`"));
}

absl::Status LogWriter::GiveWay() {
  standing_ = Standing::kReplaced;
  // If this fails, the next start learns it from the bucket.
  Update([](Membership& membership) { membership.is_replaced = true; }).IgnoreError();
  return absl::FailedPreconditionError(Refusal().message());
}

absl::Status LogWriter::LacksStore() {
  has_lost_store_ = true;
  return absl::FailedPreconditionError(
      Cat(environment_.bucket.name(), " lacks what ", options_.dir,
          " has shipped. Check the bucket and the prefix in --objstore.config-file. If the objects "
          "are lost, see \"After a lost bucket\" in docs/bucket.md"));
}

// A bucket that was emptied still takes new points, but they name objects that it has lost.
absl::Status LogWriter::CheckHasConfirmed(std::span<const EntryId> listed,
                                          const objstore::CallContext& context) {
  const std::optional<ShippedPoint>& confirmed = membership_.confirmed;
  if (!confirmed || std::ranges::count(listed, confirmed->id) > 0) return absl::OkStatus();
  absl::Status found = environment_.bucket.GetRange(confirmed->id.Key(), 0, 1, context).status();
  if (!absl::IsNotFound(found)) return found;
  standing_ = Standing::kUnknown;
  return LacksStore();
}

absl::StatusOr<std::vector<EntryId>> LogWriter::ListTip(const objstore::CallContext& context) {
  std::vector<EntryId> tip;
  for (const size_t count : {kPageKeys, SIZE_MAX}) {
    MR_ASSIGN(tip, ListEntries(environment_.bucket, kLogPrefix, count, context));
    if (const auto point = std::ranges::find_if(tip, &EntryId::is_point); point != tip.end()) {
      tip.erase(point + 1, tip.end());
      break;
    }
    if (tip.empty()) break;
  }
  return tip;
}

bool LogWriter::IsOwn(const EntryId& entry) const {
  if (entry.writer == membership_.writer) return entry.number <= membership_.last_number;
  return entry.number == 0 && std::ranges::count(membership_.claims, entry.writer) > 0;
}

absl::Status LogWriter::ExplainStranger(const EntryId& point,
                                        const objstore::CallContext& context) {
  MR_ASSIGN(const Point found, FetchPoint(environment_.bucket, point, context));
  if (membership_.confirmed && membership_.confirmed->point.store_id == found.store_id)
    return point.writer < membership_.writer ? LacksStore() : GiveWay();
  standing_ = Standing::kContested;
  has_lost_store_ = true;
  return absl::FailedPreconditionError(
      Cat(environment_.bucket.name(), " holds the store ", found.store_id, ", and ", options_.dir,
          " holds another, or a restored copy. Give it a prefix of its own, or continue the "
          "bucket's store in an empty directory"));
}

absl::Status LogWriter::CheckMayContinue(std::span<const EntryId> tip, bool has_store,
                                         const objstore::CallContext& context) {
  const bool has_point = !tip.empty() && tip.back().is_point();
  const auto last_own = std::ranges::find(tip, membership_.writer, &EntryId::writer);
  if (has_store && last_own != tip.end()) {
    // No point follows this directory's last claim, other than its own.
    if (!IsOwn(*last_own)) return GiveWay();
    const auto& confirmed = membership_.confirmed;
    return confirmed && (!has_point || tip.back() < confirmed->id)
               ? LacksStore()
               : CheckHasConfirmed(tip, context);
  }
  if (has_point) return has_store ? ExplainStranger(tip.back(), context) : absl::OkStatus();
  if (has_store && membership_.confirmed) return LacksStore();
  // A new store would in time delete these.
  MR_ASSIGN(const auto blocks, environment_.bucket.ListFirst(kBlocksPrefix, kNewestKeys, context));
  if (blocks.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      Cat(environment_.bucket.name(),
          " holds blocks but no store: it is a backup, or a first upload that is unfinished. "
          "Choose another prefix, or start on the directory that began that upload"));
}

absl::StatusOr<int64_t> LogWriter::WaitForSilence(const EntryId& newest) {
  if (IsOwn(newest) || newest.kind == EntryKind::kLastPoint) return 0;
  const int64_t now_ms = environment_.clock.NowMs();
  const int64_t silence_ms = kSilentIntervals * newest.interval_ms + kTimerMarginMs;
  if (watched_ != newest || now_ms < watched_since_ms_) {
    const bool is_alive = watched_.has_value() && watched_ != newest;
    watched_ = newest;
    watched_since_ms_ = now_ms;
    if (is_alive) {
      standing_ = Standing::kContested;
      return absl::FailedPreconditionError(
          Cat("another server is writing to ", environment_.bucket.name(),
              ". Stop it first, or give this one a prefix of its own"));
    }
    Log(LogLevel::kInfo,
        "the bucket's last writer did not stop cleanly; waiting to see if it lives",
        {{"bucket", environment_.bucket.name()}, {"wait", FormatDuration(silence_ms)}});
  }
  const int64_t left_ms = watched_since_ms_ + silence_ms - now_ms;
  if (left_ms <= 0) return 0;
  standing_ = Standing::kContested;
  return std::min(left_ms, newest.interval_ms + kTimerMarginMs);
}

absl::StatusOr<int64_t> LogWriter::Claim(bool has_store, const objstore::CallContext& context) {
  if (standing_ == Standing::kReplaced) return GiveWay();
  MR_ASSIGN(std::vector<EntryId> tip, ListTip(context));
  MR_TRY(CheckMayContinue(tip, has_store, context));
  uint64_t epoch =
      membership_.claims.empty() ? membership_.writer.epoch : membership_.claims.back().epoch;
  if (!tip.empty()) {
    MR_ASSIGN(const int64_t wait_ms, WaitForSilence(tip.front()));
    if (wait_ms > 0) return wait_ms;
    epoch = std::max(epoch, tip.front().writer.epoch);
  }

  const EntryId claim = {
      {epoch + 1, options_.tag}, 0, environment_.clock.NowMs(), options_.interval_ms};
  MR_TRY(Update([&](Membership& membership) {
    std::vector<WriterId>& claims = membership.claims;
    if (claims.size() >= kMaxRememberedClaims) claims.erase(claims.begin());
    claims.push_back(claim.writer);
  }));
  MR_TRY(environment_.bucket.Put(claim.Key(), EncodeEntry(nullptr, nullptr).view(), context));

  MR_ASSIGN(tip, ListTip(context));
  if (tip.empty() || tip.front() < claim) {
    return absl::FailedPreconditionError(
        Cat(environment_.bucket.name(), " does not list a new object at once and in order"));
  }
  MR_TRY(CheckMayContinue(tip, has_store, context));
  if (tip.front() != claim) {
    standing_ = Standing::kContested;
    return absl::FailedPreconditionError(
        Cat("another server has just claimed ", environment_.bucket.name()));
  }
  MR_TRY(Update([&](Membership& membership) {
    membership.writer = claim.writer;
    membership.last_number = 0;
    membership.claims.clear();
  }));
  inherited_ = tip.back().is_point() ? std::optional(tip.back()) : std::nullopt;
  watched_.reset();
  has_lost_store_ = false;
  standing_ = Standing::kWriter;
  return 0;
}

absl::StatusOr<EntryId> LogWriter::Reserve(EntryKind kind, int64_t time_ms) {
  MR_CHECK(standing_ == Standing::kWriter);
  MR_TRY(Update([](Membership& membership) { ++membership.last_number; }));
  return EntryId{membership_.writer, membership_.last_number, time_ms, options_.interval_ms, kind};
}

absl::Status LogWriter::CheckIsHighest(const objstore::CallContext& context) {
  MR_ASSIGN(const std::vector<EntryId> newest,
            ListEntries(environment_.bucket, kLogPrefix, kNewestKeys, context));
  if (newest.empty() || newest.front().writer < membership_.writer) {
    standing_ = Standing::kUnknown;
    return LacksStore();
  }
  if (newest.front().writer == membership_.writer) return CheckHasConfirmed(newest, context);
  standing_ = Standing::kContested;
  return Refusal();
}

}  // namespace millrace::shipping
