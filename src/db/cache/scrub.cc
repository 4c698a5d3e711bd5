#include "db/cache/scrub.h"

#include <algorithm>
#include <sstream>

#include "base/text.h"
#include "db/cache/whole_block.h"
#include "io/files.h"

namespace millrace::db {
namespace {

constexpr std::string_view kScrubName = "SCRUB";
// A small store would otherwise be downloaded several times a day.
constexpr int64_t kShortestPassMs = 7 * kDayMs;

}  // namespace

void Scrub::Load() {
  std::istringstream saved(io::ReadFile(fs_, io::JoinPath(dir_, kScrubName)).value_or(""));
  if (saved >> pass_began_ms_ >> block_ >> next_.offset >> next_.size) return;
  pass_began_ms_ = 0;
  block_.clear();
}

// If this fails, a restart repeats some steps.
void Scrub::Save() const {
  if (!fs_.MakeDir(dir_).ok()) return;
  const std::string line =
      Cat(pass_began_ms_, " ", block_, " ", next_.offset, " ", next_.size, "\n");
  io::ReplaceFile(fs_, dir_, kScrubName, line).IgnoreError();
}

void Scrub::Step(std::vector<std::shared_ptr<RemoteBlock>> blocks) {
  if (blocks.empty()) return;
  std::ranges::sort(blocks, {}, &RemoteBlock::name);
  auto at = std::ranges::lower_bound(blocks, block_, {}, &RemoteBlock::name);
  if (at != blocks.end() && (*at)->name() == block_ &&
      (next_.size == 0 || next_.offset >= (*at)->size())) {
    ++at;
  }
  const int64_t now_ms = access_.clock.NowMs();
  if (at == blocks.end() || block_.empty()) {
    if (TimeRange{now_ms - kShortestPassMs, now_ms}.Contains(pass_began_ms_)) return;
    pass_began_ms_ = now_ms;
    block_.clear();
    at = blocks.begin();
  }
  if (std::exchange(block_, (*at)->name()) != (*at)->name()) {
    next_ = {0, 1};
    has_failed_once_ = false;
  }
  if (Check(**at)) next_ = {};
  Save();
}

bool Scrub::Check(RemoteBlock& block) {
  const uint64_t size = std::min(std::max(next_.size, step_bytes_), block.size() - next_.offset);
  absl::StatusOr<block::PageRef> next;
  const absl::Status read = block.GetAndUse(
      {next_.offset, size}, {.cancelled = &access_.stopped}, [&](const std::string& piece) {
        next = block::VerifyPiece(piece, next_.offset, block.size(), BlockKey(block.name()));
        return absl::OkStatus();
      });
  if (!read.ok()) return block.health() != RemoteBlock::Health::kSound;
  if (!next.ok()) {
    // The bytes may have been spoiled on their way.
    if (!std::exchange(has_failed_once_, true)) return false;
    block.ReportDamage(next.status());
    return true;
  }
  scrubbed_bytes_.Add(next->offset - next_.offset);
  has_failed_once_ = false;
  next_ = *next;
  return next_.size == 0;
}

}  // namespace millrace::db
