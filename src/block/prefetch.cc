#include "block/prefetch.h"

#include <algorithm>

namespace millrace::block {
namespace {

// An index of this size is fetched whole, and a larger one in aligned windows.
constexpr uint64_t kWholeIndexBytes = 4 << 20;
constexpr uint64_t kIndexWindowBytes = 1 << 20;
constexpr size_t kMaxFetchedSeriesPages = 256;
// Timelines of this size come with any data, since only the chunks tell which they need.
constexpr uint64_t kWholeTimelineBytes = 2 << 20;
constexpr ptrdiff_t kNeighbourTimelinePages = 16;
constexpr uint64_t kMinShareBytes = 256 << 10;
// What arrives in about the time of one more round trip.
constexpr uint64_t kBytesOfRoundTrip = 4 << 20;
constexpr uint64_t kSmallDataBytes = 1 << 20;

using Stream = PrefetchGroup::Stream;

struct PagesWanted {
  Stream stream;
  uint64_t max_bytes;
  TimeRange times;
  size_t first_index = 0;
  uint64_t first_offset = 0;
};

struct FetchPlan {
  const BlockReader* block;
  std::vector<PageRef> pages;
  uint64_t bytes = 0;
  bool is_whole = true;  // Its limit of bytes left nothing out.
};

// The pages of `table` that hold the addresses from `begin` to `end`.
std::span<const PageEntry> PagesHolding(const PageTable& table, uint64_t begin, uint64_t end) {
  if (begin >= end) return {};
  const auto first = std::ranges::upper_bound(table, begin, {}, &PageEntry::end);
  return {first, std::ranges::lower_bound(first, table.end(), end, {}, &PageEntry::begin)};
}

std::span<const PageEntry> PagesOfSeries(const SeriesPage& page, size_t at,
                                         const PagesWanted& wanted) {
  const SeriesPage::Series& series = page.series[at];
  if (!series.range.Overlaps(wanted.times)) return {};
  if (wanted.stream == Stream::kHourly || wanted.stream == Stream::kDaily) {
    const auto& level = page.summaries[wanted.stream == Stream::kHourly ? kHours : kDays];
    if (!level.Has(at)) return {};
    return PagesHolding(level.pages, level.starts[at], level.starts[at + 1]);
  }
  if (wanted.stream == Stream::kExemplars)
    return PagesHolding(page.data, series.exemplars_begin, series.end);
  const bool has_summaries = page.summaries[kHours].Has(at) || page.summaries[kDays].Has(at);
  if (has_summaries && wanted.stream == Stream::kDataWithoutSummaries) return {};
  auto pages = PagesHolding(page.data, series.samples_begin, series.exemplars_begin);
  // Each page but the first starts with a chunk of this series.
  while (pages.size() > 1 && pages[1].range.min < wanted.times.min) pages = pages.subspan(1);
  while (pages.size() > 1 && pages.back().range.min > wanted.times.max)
    pages = pages.first(pages.size() - 1);
  return pages;
}

absl::StatusOr<FetchPlan> PlanFetch(const PrefetchGroup::Member& member,
                                    const PagesWanted& wanted) {
  FetchPlan plan = {&member.block};
  if (member.block.remote()->is_local()) return plan;
  uint64_t next_offset = wanted.first_offset;
  HeldPage<SeriesPage> held;
  for (const uint32_t series : member.series.subspan(wanted.first_index)) {
    MR_TRY(HoldSeries(member.block, series, held));
    for (const PageEntry& page : PagesOfSeries(*held.page, series - held.entry.begin, wanted)) {
      if (page.ref.offset < next_offset) continue;
      plan.is_whole = plan.bytes < wanted.max_bytes;
      if (!plan.is_whole) return plan;
      plan.pages.push_back(page.ref);
      plan.bytes += page.ref.size;
      next_offset = page.ref.offset + 1;
    }
  }
  return plan;
}

void AddTimelines(FetchPlan& plan) {
  const PageTable& timelines = plan.block->directory().timelines;
  uint64_t bytes = 0;
  for (const PageEntry& page : timelines) bytes += page.ref.size;
  if (plan.pages.empty() || bytes > kWholeTimelineBytes) return;
  for (const PageEntry& page : timelines) plan.pages.push_back(page.ref);
}

absl::Status FetchAtOnce(std::span<FetchPlan> plans) {
  return TryEachAtOnce(plans.front().block->remote()->workers(), plans.size(), [&](size_t i) {
    const BlockReader& block = *plans[i].block;
    return block.remote()->Fetch(std::move(plans[i].pages), block.context());
  });
}

}  // namespace

PageRef IndexRange(const BlockReader& block) {
  const BlockDirectory& directory = block.directory();
  uint64_t begin = block.last_page().offset;
  for (const PageTable* table : {&directory.series, &directory.postings, &directory.labels}) {
    if (!table->empty()) begin = std::min(begin, table->front().ref.offset);
  }
  return {begin, block.remote()->size() - begin};
}

absl::Status FetchAround(const BlockReader& block, PageRef page, PageKind kind) {
  std::vector<PageRef> ranges = {page};
  if (kind == PageKind::kTimelines) {
    const PageTable& table = block.directory().timelines;
    const auto at = std::ranges::partition_point(
        table, [&](const PageEntry& entry) { return entry.ref.offset < page.offset; });
    const std::span<const PageEntry> near(
        at - std::min(at - table.begin(), kNeighbourTimelinePages),
        at + std::min(table.end() - at, kNeighbourTimelinePages));
    for (const PageEntry& entry : near) ranges.push_back(entry.ref);
  } else if (kind == PageKind::kIndex) {
    const PageRef index = IndexRange(block);
    const uint64_t window = page.offset - (page.offset - index.offset) % kIndexWindowBytes;
    ranges.push_back(index.size <= kWholeIndexBytes ? index : PageRef{window, kIndexWindowBytes});
  }
  return block.remote()->Fetch(std::move(ranges), block.context());
}

absl::Status FetchIndexOf(const BlockReader& block, std::span<const uint32_t> series) {
  RemoteFile& remote = *block.remote();
  if (series.empty() || remote.is_local()) return absl::OkStatus();
  if (const PageRef index = IndexRange(block); index.size <= kWholeIndexBytes)
    return remote.Fetch({index}, block.context());

  const BlockDirectory& directory = block.directory();
  std::vector<PageRef> pages;
  auto end = series.begin();
  while (end != series.end() && pages.size() < kMaxFetchedSeriesPages) {
    const PageEntry* const page = FindPage(directory.series, *end);
    if (page == nullptr) return block.Lacks("a page");
    pages.push_back(page->ref);
    end = std::lower_bound(end, series.end(), page->end);
  }
  if (std::ranges::all_of(pages, [&](PageRef page) { return remote.Has(page); }))
    return absl::OkStatus();
  MR_TRY(remote.Fetch(std::exchange(pages, {}), block.context()));

  std::vector<bool> is_listed(directory.labels.size());
  HeldPage<SeriesPage> held;
  for (const uint32_t one : std::span(series.begin(), end)) {
    MR_TRY(HoldSeries(block, one, held));
    for (const uint32_t label : held.page->labels_of(one - held.entry.begin)) {
      const PageEntry* const page = FindPage(directory.labels, label);
      if (page == nullptr || is_listed[page - directory.labels.data()]) continue;
      is_listed[page - directory.labels.data()] = true;
      pages.push_back(page->ref);
    }
  }
  return remote.Fetch(std::move(pages), block.context());
}

void PrefetchGroup::Join(const Member& member) {
  const MutexLock lock(mutex_);
  members_.push_back(&member);
  file_bytes_ += member.block.remote()->size();
}

void PrefetchGroup::Leave(const Member& member) {
  const MutexLock lock(mutex_);
  std::erase(members_, &member);
}

uint64_t PrefetchGroup::ShareOf(const Member& member) const {
  const RemoteFile& remote = *member.block.remote();
  const double part = static_cast<double>(remote.size()) / static_cast<double>(file_bytes_);
  return std::max(static_cast<uint64_t>(part * remote.prefetch_bytes()), kMinShareBytes);
}

absl::Status PrefetchGroup::FetchFor(const Member& member, const Miss& miss) {
  const MutexLock lock(mutex_);
  if (member.block.remote()->Has(miss.page)) return absl::OkStatus();
  if (miss.need.kind == PageKind::kHourly) return FetchStream(member, miss, Stream::kHourly);
  if (miss.need.kind == PageKind::kDaily) return FetchStream(member, miss, Stream::kDaily);
  if (miss.is_for_exemplars) return FetchStream(member, miss, Stream::kExemplars);
  if (!miss.has_summaries) return FetchStream(member, miss, Stream::kDataWithoutSummaries);
  return miss.is_at_edge ? FetchEdge(member, miss) : FetchStream(member, miss, Stream::kData);
}

absl::Status PrefetchGroup::FetchStream(const Member& member, const Miss& miss, Stream stream) {
  const bool is_first = !std::exchange(has_begun_[static_cast<size_t>(stream)], true);
  std::vector<FetchPlan> plans;
  for (const Member* one : members_) {
    if (!is_first && one != &member) continue;
    MR_ASSIGN(FetchPlan plan,
              PlanFetch(*one, {stream, ShareOf(*one), one->range, is_first ? 0 : miss.index,
                               is_first ? 0 : miss.page.offset}));
    if (one == &member) plan.pages.push_back(miss.page);
    if (miss.need.kind == PageKind::kData && !miss.is_for_exemplars) AddTimelines(plan);
    if (!plan.pages.empty()) plans.push_back(std::move(plan));
  }
  return FetchAtOnce(plans);
}

// An edge may be one series' own, as at a gap. If a second series has it, all of them will.
absl::Status PrefetchGroup::FetchEdge(const Member& member, const Miss& miss) {
  std::vector<FetchPlan> plans;
  if (!max_edges_) {
    uint64_t bytes = 0;
    for (const Member* one : members_) {
      MR_ASSIGN(FetchPlan plan, PlanFetch(*one, {Stream::kData, ShareOf(*one), one->range}));
      bytes += plan.bytes;
      if (plan.is_whole && plan.bytes <= kSmallDataBytes && !plan.pages.empty())
        plans.push_back(std::move(plan));
    }
    max_edges_ = bytes / kBytesOfRoundTrip;
  }
  const TimeRange near = {SaturatingAdd(miss.need.time, -kHourMs),
                          SaturatingAdd(miss.need.time, kHourMs)};
  const bool is_shared = std::ranges::any_of(
      edges_, [&](Edge edge) { return edge.member == &member && near.Contains(edge.time); });
  FetchPlan own = {&member.block};
  if (is_shared) {
    MR_ASSIGN(own, PlanFetch(member, {Stream::kData, ShareOf(member), near, miss.index}));
  } else if (edges_.size() < *max_edges_) {
    edges_.push_back({&member, miss.need.time});
  } else {
    return FetchStream(member, miss, Stream::kData);
  }
  own.pages.push_back(miss.page);
  plans.push_back(std::move(own));
  for (FetchPlan& plan : plans) AddTimelines(plan);
  return FetchAtOnce(plans);
}

}  // namespace millrace::block
