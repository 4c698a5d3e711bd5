#include "wal/wal_reader.h"

#include <algorithm>

namespace millrace::wal {
namespace {

using SegmentSizes = std::map<uint64_t, uint64_t>;

struct ChainLink {
  enum class State { kSound, kDamagedHeader, kMissing };

  State state = State::kSound;
  SegmentRange range;
};

absl::StatusOr<SegmentSizes> ListSegments(io::FileSystem& fs, std::string_view dir) {
  MR_ASSIGN(const std::vector<io::DirEntry> entries, fs.List(dir));
  SegmentSizes segments;
  for (const io::DirEntry& entry : entries) {
    if (const auto number = ParseSegmentName(entry.name)) segments[*number] = entry.size;
  }
  return segments;
}

// 0 if there is none.
uint64_t SegmentBefore(const SegmentSizes& segments, uint64_t number) {
  const auto found = segments.lower_bound(number);
  return found == segments.begin() ? 0 : std::prev(found)->first;
}

// Fills in what the segment's header tells. Returns where the WAL before it ends, if that is known.
absl::StatusOr<std::optional<WalPosition>> InspectSegment(io::FileSystem& fs, ChainLink& link) {
  SegmentRange& range = link.range;
  MR_ASSIGN(const auto file, fs.OpenForReading(range.path));
  const auto header = ReadSegmentHeader(*file, range.from.segment, range.path);
  if (header.ok()) {
    range.pages = header->pages;
    return header->previous;
  }
  if (!absl::IsDataLoss(header.status())) return header.status();
  link.state = ChainLink::State::kDamagedHeader;
  range.pages = file->size() / kWalPageBytes;
  return std::nullopt;
}

// Follows the headers back from the newest segment to `from`, and returns the oldest first.
absl::StatusOr<std::vector<ChainLink>> FindChain(io::FileSystem& fs, std::string_view dir,
                                                 const SegmentSizes& segments, WalPosition from,
                                                 uint64_t known_segment) {
  std::vector<ChainLink> chain;
  uint64_t number = std::max(SegmentBefore(segments, UINT64_MAX), known_segment);
  if (from.offset > 0) number = std::max(number, from.segment);
  std::optional<WalPosition> end;
  while (number > 0 && number >= from.segment && (!end || *end > from)) {
    ChainLink& link = chain.emplace_back();
    link.range = {.path = SegmentPath(dir, number), .from = std::max(from, {number, 0})};
    if (end) link.range.end_offset = end->offset;
    end.reset();
    if (segments.contains(number)) {
      MR_ASSIGN(end, InspectSegment(fs, link));
    } else {
      link.state = ChainLink::State::kMissing;
    }
    number = end ? end->segment : SegmentBefore(segments, number);
  }
  std::ranges::reverse(chain);
  return chain;
}

}  // namespace

absl::StatusOr<WalSummary> ReadWal(io::FileSystem& fs, std::string_view dir, WalPosition from,
                                   WalVisitor intact, DamageVisitor damaged,
                                   uint64_t known_segment) {
  WalSummary summary = {.end = from};
  MR_ASSIGN(summary.segments, ListSegments(fs, dir));
  MR_ASSIGN(const std::vector<ChainLink> chain,
            FindChain(fs, dir, summary.segments, from, known_segment));
  for (const auto& [state, range] : chain) {
    if (state == ChainLink::State::kMissing) {
      MR_TRY(damaged({.path = range.path}));
      continue;
    }
    if (state == ChainLink::State::kDamagedHeader) {
      MR_TRY(damaged({.path = range.path, .bytes = kWalPageBytes}));
    }
    // After a failed sync, only the page cache may have the newest segment's last records.
    MR_ASSIGN(const auto file, range.end_offset ? fs.OpenForDirectReading(range.path)
                                                : fs.OpenForReading(range.path));
    MR_ASSIGN(summary.newest, ReadSegment(*file, range, intact, damaged));
    summary.end = summary.newest.end.value_or(summary.end);
  }
  return summary;
}

absl::Status ScanWal(io::FileSystem& fs, std::string_view dir, WalPosition from, WalVisitor intact,
                     absl::FunctionRef<void(const WalDamage&)> damaged, uint64_t known_segment) {
  const auto go_on = [&](const WalDamage& damage) {
    damaged(damage);
    return absl::OkStatus();
  };
  return ReadWal(fs, dir, from, intact, go_on, known_segment).status();
}

}  // namespace millrace::wal
