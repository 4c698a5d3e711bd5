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

// Follows the headers back from segment `number` to `from`, and returns the oldest first. `end` is
// where that segment's records end, if that is known.
absl::StatusOr<std::vector<ChainLink>> FindChain(io::FileSystem& fs, std::string_view dir,
                                                 const SegmentSizes& segments, WalPosition from,
                                                 uint64_t number, std::optional<WalPosition> end) {
  std::vector<ChainLink> chain;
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

absl::Status CheckHeader(const ChainLink& link, DamageVisitor damaged) {
  if (link.state == ChainLink::State::kSound) return absl::OkStatus();
  const bool is_missing = link.state == ChainLink::State::kMissing;
  return damaged({.path = link.range.path, .bytes = is_missing ? 0 : kWalPageBytes});
}

// After a failed sync, only the page cache may have the newest segment's last records. It also has
// all of that segment after a start has looked for its end.
absl::StatusOr<SegmentSummary> ReadLink(io::FileSystem& fs, const ChainLink& link, bool is_newest,
                                        WalVisitor intact, DamageVisitor damaged) {
  const std::string& path = link.range.path;
  MR_ASSIGN(const auto file, is_newest ? fs.OpenForReading(path) : fs.OpenForDirectReading(path));
  return ReadSegment(*file, link.range, intact, damaged);
}

absl::Status ReadAllLinks(io::FileSystem& fs, std::span<const ChainLink> chain, WalVisitor intact,
                          DamageVisitor damaged) {
  for (const ChainLink& link : chain) {
    MR_TRY(CheckHeader(link, damaged));
    if (link.state == ChainLink::State::kMissing) continue;
    const bool is_newest = &link == &chain.back() || !link.range.end_offset;
    MR_TRY(ReadLink(fs, link, is_newest, intact, damaged).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ChainLink>> FindWholeChain(io::FileSystem& fs, std::string_view dir,
                                                      const std::map<uint64_t, uint64_t>& segments,
                                                      WalPosition from, uint64_t known_segment) {
  uint64_t newest = std::max(SegmentBefore(segments, UINT64_MAX), known_segment);
  if (from.offset > 0) newest = std::max(newest, from.segment);
  return FindChain(fs, dir, segments, from, newest, std::nullopt);
}

}  // namespace

absl::StatusOr<WalSummary> ReadWalEnd(io::FileSystem& fs, std::string_view dir, WalPosition from,
                                      WalVisitor intact, DamageVisitor damaged,
                                      uint64_t known_segment) {
  WalSummary summary = {.end = from};
  MR_ASSIGN(summary.segments, ListSegments(fs, dir));
  MR_ASSIGN(const auto chain, FindWholeChain(fs, dir, summary.segments, from, known_segment));
  for (const ChainLink& link : chain) MR_TRY(CheckHeader(link, damaged));
  for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
    MR_ASSIGN(const SegmentSummary read, ReadLink(fs, *link, /*is_newest=*/true, intact, damaged));
    if (link == chain.rbegin()) summary.newest = read;
    summary.end = read.end.value_or(summary.end);
    if (read.end) break;
  }
  return summary;
}

absl::Status ReadWalUpTo(io::FileSystem& fs, std::string_view dir, WalPosition from, WalPosition to,
                         WalVisitor intact, DamageVisitor damaged) {
  MR_ASSIGN(const auto segments, ListSegments(fs, dir));
  MR_ASSIGN(const auto chain, FindChain(fs, dir, segments, from, to.segment, to));
  return ReadAllLinks(fs, chain, intact, damaged);
}

absl::Status ScanWal(io::FileSystem& fs, std::string_view dir, WalPosition from, WalVisitor intact,
                     absl::FunctionRef<void(const WalDamage&)> damaged, uint64_t known_segment) {
  const auto go_on = [&](const WalDamage& damage) {
    damaged(damage);
    return absl::OkStatus();
  };
  MR_ASSIGN(const auto segments, ListSegments(fs, dir));
  MR_ASSIGN(const auto chain, FindWholeChain(fs, dir, segments, from, known_segment));
  return ReadAllLinks(fs, chain, intact, go_on);
}

}  // namespace millrace::wal
