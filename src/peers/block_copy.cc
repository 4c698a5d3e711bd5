// Fills an empty stretch of time with a peer's block files, which is many times faster than to
// decode and encode their samples.
//
// A block has no times of writing, so its samples count as written at their timestamps. That is
// safe only where no node has another value, and no delete is on its way.

#include <algorithm>

#include "base/log.h"
#include "peers/puller.h"

namespace millrace::peers {
namespace {

// For one thread. It is read from start to end, so each request fetches a large piece.
class PeerFile final : public io::ReadableFile {
 public:
  PeerFile(Link& link, BlockSet::File file) : link_(link), file_(std::move(file)) {}

  uint64_t size() const override { return file_.bytes; }

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    if (offset > size() || out.size() > size() - offset)
      return absl::DataLossError("a peer's block ends too early");
    while (!out.empty()) {
      if (offset < start_ || offset - start_ >= piece_.size()) MR_TRY(FetchPiece(offset));
      const size_t copied = piece_.copy(out.data(), out.size(), offset - start_);
      out = out.subspan(copied);
      offset += copied;
    }
    return absl::OkStatus();
  }

 private:
  absl::Status FetchPiece(uint64_t offset) const {
    const uint64_t bytes = std::min<uint64_t>(kMaxBlockPieceBytes, size() - offset);
    MR_ASSIGN(
        std::string piece,
        link_.Ask<std::string>(
            {.kind = RequestKind::kBlockBytes, .key = offset, .count = bytes, .name = file_.name}));
    if (piece.size() != bytes) return link_.Malformed();
    piece_ = std::move(piece);
    start_ = offset;
    return absl::OkStatus();
  }

  Link& link_;
  const BlockSet::File file_;
  mutable std::string piece_;
  mutable uint64_t start_ = 0;
};

}  // namespace

absl::StatusOr<bool> Puller::CopyBlocks() {
  // A delete that is not in the journal by now will have a later tombstone.
  const db::TombstoneId tombstone = AsView(replica_.db().Pin())->version().manifest.last_tombstone;
  for (const auto& [id, entry] : replica_.journal().entries()) {
    if (!entry.is_applied || !HasApplied(id)) return false;
  }
  MR_ASSIGN(std::vector<BlockSet> sets, link_.Ask<std::vector<BlockSet>>({RequestKind::kBlocks}));
  std::ranges::reverse(sets);
  bool has_copied = false;
  for (const BlockSet& set : sets) {
    if (set.range.min < OldestKept(/*of_all_series=*/true) || set.range.max > horizon_) continue;
    {
      MR_ASSIGN(const auto held,
                AsView(replica_.db().Pin())->SelectStored({}, set.range, replica_.context()));
      if (held->size() > 0) continue;
    }
    if (!events_.others_agree(HoursOf(set.range))) continue;

    events_.on_gap(/*is_lasting=*/true);
    replica_.ExpectSamplesUntil(set.range.max);
    std::vector<std::unique_ptr<io::ReadableFile>> files;
    files.reserve(set.files.size());
    for (const BlockSet::File& file : set.files)
      files.push_back(std::make_unique<PeerFile>(link_, file));
    const absl::StatusOr<uint64_t> samples =
        db::ReplicaStore::Of(replica_.db()).AdoptBlocks(std::move(files), set.range, tombstone);
    if (absl::IsCancelled(samples.status()) || link_.failure() == PeerState::kUnreachable)
      return samples.status();
    if (!samples.ok()) {
      Log(LogLevel::kWarn, "a peer's blocks cannot be copied, so their samples are",
          {{"err", samples.status()}});
      link_.ForgetFailure();
      continue;
    }
    replica_.CountRepair(set.range.max);
    events_.on_repaired({.samples = *samples});
    has_copied |= *samples > 0;
  }
  return has_copied;
}

}  // namespace millrace::peers
