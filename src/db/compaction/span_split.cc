#include "db/compaction/span_split.h"

#include "db/retention/retention.h"

namespace millrace::db {

bool SplitChooser::IsTooWide(size_t block) const {
  const TimeRange range = version_.manifest.blocks[block].stats.range;
  return LengthMs(range) > static_cast<double>(options_.default_partition_ms) &&
         !layout_.SpanOf(range.min).Covers(range);
}

std::optional<size_t> SplitChooser::HeldUpByAge() const {
  const Manifest& manifest = version_.manifest;
  if (!manifest.retention.previous.empty()) return std::nullopt;
  for (size_t block = 0; block < manifest.blocks.size(); ++block) {
    if (layout_.IsPartlyExpired(manifest.blocks[block].stats.range) && IsTooWide(block) &&
        version_.files[block]->is_usable() && HasRoomFor(block))
      return block;
  }
  return std::nullopt;
}

std::optional<size_t> SplitChooser::AtSizeCutoff(Timestamp size_cutoff) const {
  if (size_cutoff == kMinTime) return std::nullopt;
  const std::vector<BlockEntry>& blocks = version_.manifest.blocks;
  std::optional<size_t> earliest;
  for (size_t block = 0; block < blocks.size(); ++block) {
    const TimeRange range = blocks[block].stats.range;
    if (range.Contains(size_cutoff - 1) && IsTooWide(block) &&
        (!earliest || range.min < blocks[*earliest].stats.range.min))
      earliest = block;
  }
  return earliest;
}

}  // namespace millrace::db
