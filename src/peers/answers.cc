#include "peers/answers.h"

#include <algorithm>
#include <numeric>

namespace millrace::peers {
namespace {

template <typename Answer>
absl::Status Give(const absl::StatusOr<Answer>& answer, ByteBuffer& out) {
  if (answer.ok()) PutAnswer(*answer, out);
  return answer.status();
}

Hello GreetPeer(Replica& replica, const Request& request) {
  const int64_t now_ms = replica.clock().NowMs();
  if (request.count == 1) replica.ExpectSamplesUntil(now_ms);
  return {now_ms,
          AsView(replica.db().Pin())->version().newest_sample(),
          DigestOfIds(replica.journal().AppliedIds()),
          replica.tally().SumUntil(request.times.max),
          replica.epoch(),
          replica.losses(),
          replica.answers().OldestAgeMs(now_ms)};
}

absl::StatusOr<DeleteRecord> FindDelete(const Replica& replica, DeleteId id) {
  const auto entries = replica.journal().entries();
  const auto found = entries.find(id);
  if (found == entries.end()) return absl::NotFoundError("there is no such delete");
  return *found->second.record;
}

absl::StatusOr<std::vector<MetricMetadata>> MetadataUnless(Replica& replica, Digest known) {
  MR_ASSIGN(std::vector<MetricMetadata> metadata, replica.db().ReadMetadata(replica.context()));
  if (DigestOfMetadata(metadata) == known) metadata.clear();
  return metadata;
}

absl::StatusOr<EncodedSamplePage> ReadSamplePage(Replica& replica, const Request& request,
                                                 size_t room) {
  const PinnedStore store = replica.Pin(request.times);
  MR_ASSIGN(SeriesScan scan, SeriesScan::Open(store, {}, request.times, replica.context()));
  const LabelsView resumed = request.resume.series.view();
  EncodedSamplePage answer;
  MR_ASSIGN(const size_t first, scan.Find(resumed));
  for (size_t index = first; index < scan.size() && !answer.next.has_value(); ++index) {
    MR_TRY(scan.Seek(index));
    const std::vector<bool>& wanted = request.groups;
    if (!wanted.empty() && !wanted[HashLabels(scan.labels()) % wanted.size()]) continue;
    if (room == 0) {
      answer.next = {Labels(scan.labels())};
      break;
    }
    const bool goes_on = index == first && CompareLabels(scan.labels(), resumed) == 0;
    SeriesData series;
    MR_ASSIGN(const bool is_whole,
              scan.Read({.min = goes_on ? request.resume.time : kMinTime}, room, series));
    series.is_recorded = replica.options().is_recorded(series.labels.view());
    if (!is_whole) answer.next = {series.labels, series.samples.back().time + 1};
    if (!series.empty()) answer.page.Add(series);
  }
  return answer;
}

// Whether the blocks are the whole truth about their times: no delete, retention or head changes
// what they hold.
absl::StatusOr<bool> CanBeCopied(Replica& replica, const db::ReadView& view,
                                 std::span<const size_t> blocks, TimeRange range) {
  const db::Version& version = view.version();
  if (range.min < view.cutoffs().ShortestCutoff()) return false;
  const auto has_series = [&](size_t block) {
    return version.manifest.blocks[block].stats.series > 0;
  };
  if (std::ranges::none_of(blocks, has_series)) return false;
  for (const size_t block : blocks) {
    if (version.manifest.blocks[block].format_version != block::kFormatVersion ||
        version.files[block]->damaged || !version.TombstonesOf(block).empty() ||
        !replica.fs().OpenForReading(version.files[block]->path()).ok())
      return false;
  }
  for (const db::HeadEntry& entry : version.heads) {
    if (!entry.head->store().range().Overlaps(range)) continue;
    MR_ASSIGN(const auto list, entry.head->Select({}, range, replica.context()));
    if (list->size() > 0) return false;
  }
  return true;
}

// Oldest first.
absl::StatusOr<std::vector<BlockSet>> ListBlockSets(Replica& replica) {
  const std::shared_ptr<const db::ReadView> view = AsView(replica.db().Pin());
  const std::vector<db::BlockEntry>& blocks = view->version().manifest.blocks;
  std::vector<size_t> by_start(blocks.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::sort(by_start, {}, [&](size_t block) { return blocks[block].stats.range.min; });
  std::vector<BlockSet> sets;
  for (auto first = by_start.begin(), end = first; first != by_start.end(); first = end) {
    BlockSet set = {blocks[*first].stats.range};
    for (++end; end != by_start.end() && blocks[*end].stats.range.min <= set.range.max; ++end)
      set.range.Extend(blocks[*end].stats.range);
    std::sort(first, end);
    MR_ASSIGN(const bool is_offered, CanBeCopied(replica, *view, {first, end}, set.range));
    if (!is_offered) continue;
    for (const size_t block : std::span(first, end))
      set.files.push_back({blocks[block].name, blocks[block].stats.bytes});
    sets.push_back(std::move(set));
  }
  return sets;
}

absl::StatusOr<std::string> ReadBlockPiece(Replica& replica, const Request& request) {
  const std::shared_ptr<const db::ReadView> view = AsView(replica.db().Pin());
  const std::vector<db::BlockEntry>& blocks = view->version().manifest.blocks;
  const auto found = std::ranges::find(blocks, request.name, &db::BlockEntry::name);
  if (found == blocks.end()) return absl::NotFoundError("the block has been replaced");
  if (request.key > found->stats.bytes || request.count > found->stats.bytes - request.key)
    return absl::InvalidArgumentError("the block ends before that");
  const std::string& path = view->version().files[found - blocks.begin()]->path();
  MR_ASSIGN(const auto file, replica.fs().OpenForReading(path));
  std::string bytes(request.count, '\0');
  MR_TRY(file->Read(request.key, bytes));
  return bytes;
}

}  // namespace

absl::StatusOr<Cells> ComputeCells(Replica& replica, TimeRange range, size_t groups) {
  MR_ASSIGN(const auto list,
            AsView(replica.db().Pin())->SelectStored({}, range, replica.context()));
  // About one group for 256 series, so that both the digests and one group's samples are small.
  if (groups == 0) groups = std::clamp<size_t>(list->size() / 256, 64, kMaxSeriesGroups);
  Cells cells = {std::vector<Digest>(Cells::kSlices), std::vector<Digest>(groups)};
  MR_TRY(
      DigestSeries(*list, Cells::SlicesOf(range), [&](uint64_t series, int64_t slice, Digest part) {
        cells.by_time[slice] += part;
        cells.by_series[series % groups] += part;
      }));
  return cells;
}

Digest DigestOfMetadata(std::span<const MetricMetadata> metadata) {
  Digest sum = 0;
  for (const MetricMetadata& entry : metadata) sum += HashMetadata(entry);
  return sum;
}

absl::Status AnswerRequest(Replica& replica, const Request& request, size_t page_samples,
                           ByteBuffer& out) {
  const RunningWork::Entry running(replica.answers(), replica.clock().NowMs());
  switch (request.kind) {
    case RequestKind::kHello:
      PutAnswer(GreetPeer(replica, request), out);
      return absl::OkStatus();
    case RequestKind::kDeleteIds:
      PutAnswer(replica.journal().AppliedIds(), out);
      return absl::OkStatus();
    case RequestKind::kDelete:
      return Give(FindDelete(replica, request.key), out);
    case RequestKind::kMetadata:
      return Give(MetadataUnless(replica, request.key), out);
    case RequestKind::kHours:
      return Give(replica.digests().Sum(request.times, static_cast<int64_t>(request.count),
                                        replica.context()),
                  out);
    case RequestKind::kCells:
      return Give(ComputeCells(replica, request.times, request.count), out);
    case RequestKind::kSamples:
      return Give(ReadSamplePage(replica, request, std::min<size_t>(request.count, page_samples)),
                  out);
    case RequestKind::kBlocks:
      return Give(ListBlockSets(replica), out);
    case RequestKind::kBlockBytes:
      return Give(ReadBlockPiece(replica, request), out);
  }
  return absl::InvalidArgumentError("a peer's request is of an unknown kind");
}

}  // namespace millrace::peers
