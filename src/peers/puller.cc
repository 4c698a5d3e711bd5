#include "peers/puller.h"

#include <algorithm>
#include <thread>

#include "db/retention/retention_grace.h"
#include "peers/answers.h"
#include "storage/write_stats.h"

namespace millrace::peers {
namespace {

constexpr int64_t kGroupsInAGroup = 64;
constexpr int64_t kWidestGroup = kGroupsInAGroup * kGroupsInAGroup;
// What a node has missed may be a little older than its last sample, since senders lag.
constexpr int64_t kHoursOfLateSenders = 24;
constexpr int kMostDeferrals = 8;
constexpr std::chrono::seconds kLongestWaitForFlush(20);
constexpr std::chrono::milliseconds kPauseForFlush(50);

absl::Status MoreToDo() { return absl::DeadlineExceededError("the repair goes on"); }

Digest DigestIn(const DigestsByGroup& digests, int64_t group) {
  const auto found = digests.find(group);
  return found == digests.end() ? 0 : found->second;
}

// Age counts from the newest sample of either node: a new one must not fetch what it will expire.
db::RetentionCutoffs CutoffsOf(const db::Version& version, const Hello& hello, int64_t now_ms) {
  return {version.manifest.retention.policy, now_ms,
          std::max(version.newest_sample(), hello.newest_sample)};
}

}  // namespace

Puller::Puller(Replica& replica, Link& link, std::string_view peer, const PeerOptions& options,
               Events events)
    : replica_(replica),
      link_(link),
      options_(options),
      events_(std::move(events)),
      compared_until_(AsView(replica.db().Pin())->version().newest_sample()),
      settled_(replica.fs(), replica.dir(), peer) {}

absl::Status Puller::Greet(Timestamp horizon) {
  is_only_checking_ = false;
  const int64_t asked_ms = replica_.clock().NowMs();
  const bool was_in_sync = std::exchange(is_in_sync_, false);
  const ProcessId process = link_.process();
  MR_ASSIGN(hello_, link_.Ask<Hello>({.kind = RequestKind::kHello,
                                      .times = {.max = horizon},
                                      .key = DigestOfIds(replica_.journal().AppliedIds())}));
  const int64_t answered_ms = std::max(asked_ms, replica_.clock().NowMs());
  clock_skew_ms_ = SaturatingAdd(hello_.now_ms, -std::clamp(hello_.now_ms, asked_ms, answered_ms));
  horizon_ = horizon;
  is_in_sync_ = was_in_sync && !has_wrong_clock();
  if (process != link_.process()) {
    series_asked_.clear();
    whole_records_.clear();
  }
  return absl::OkStatus();
}

absl::Status Puller::PullDeletes() {
  if (DigestOfIds(their_deletes_) != hello_.deletes) {
    MR_ASSIGN(their_deletes_, link_.Ask<std::vector<DeleteId>>({RequestKind::kDeleteIds}));
    std::ranges::sort(their_deletes_);
  }
  const auto known = replica_.journal().entries();
  std::vector<DeleteRecord> records;
  Repaired added;
  absl::Status status;
  for (const DeleteId id : their_deletes_) {
    const auto mine = known.find(id);
    const DeleteRecord* const own = mine != known.end() ? mine->second.record.get() : nullptr;
    const bool wants = own == nullptr || (own->listing != DeleteRecord::Listing::kWhole &&
                                          !series_asked_.contains(id));
    if (!wants && (own->selectors.empty() || whole_records_.contains(id))) continue;
    absl::StatusOr<DeleteRecord> record =
        link_.Ask<DeleteRecord>({.kind = RequestKind::kDelete, .key = id});
    status = record.ok() && record->id != id ? link_.Malformed() : record.status();
    if (!status.ok()) break;
    (record->listing == DeleteRecord::Listing::kWhole ? whole_records_ : series_asked_).insert(id);
    if (!wants) continue;
    added.deletes += mine == known.end();
    records.push_back(*std::move(record));
  }
  if (records.empty()) return status;
  MR_TRY(replica_.ApplyDeletes(std::move(records)));
  events_.on_repaired(added);
  return status;
}

Timestamp Puller::OldestKept(bool of_all_series) const {
  const std::shared_ptr<const db::ReadView> view = AsView(replica_.db().Pin());
  const db::RetentionCutoffs cutoffs = CutoffsOf(view->version(), hello_, replica_.clock().NowMs());
  return std::max(view->version().manifest.size_cutoff,
                  of_all_series ? cutoffs.ShortestCutoff() : cutoffs.LongestCutoff());
}

void Puller::ForgetWhatMayHaveChanged() {
  const auto state =
      std::tuple(link_.process(), DigestOfIds(their_deletes_), hello_.losses, replica_.losses());
  const bool was_shaken = std::exchange(known_for_, state) != state;
  const std::shared_ptr<const db::ReadView> view = AsView(replica_.db().Pin());
  const db::Manifest& manifest = view->version().manifest;
  const uint64_t ages = db::HashOfAges(manifest.retention.policy);
  if (std::exchange(known_under_, ages) != ages || was_shaken) {
    compared_tallies_.reset();
    metadata_had_.clear();
  }
  const Timestamp reference =
      CutoffsOf(view->version(), hello_, replica_.clock().NowMs()).reference();
  settled_.Begin({ages, reference, manifest.size_cutoff},
                 HourOf(OldestKept(/*of_all_series=*/false)), HasMyDeletes(), was_shaken);
}

bool Puller::HasMyDeletes() const {
  return std::ranges::all_of(replica_.journal().entries(),
                             [this](const auto& entry) { return HasApplied(entry.first); });
}

// While a backfill runs, its hours differ by what is on its way, and each digest of them is out of
// date at once. But a sender that never ends must not hide a gap for long.
HourRange Puller::HoursLeftToSender(bool was_in_sync) {
  const HourRange hours = HoursOf(replica_.backfilled_times());
  const bool defers =
      !hours.empty() && was_in_sync && !replica_.is_incomplete() && deferrals_ < kMostDeferrals;
  deferrals_ = defers ? deferrals_ + 1 : 0;
  return defers ? hours : HourRange::Empty();
}

absl::Status Puller::PullSamples() {
  const bool was_in_sync = std::exchange(is_in_sync_, false);
  MR_TRY(link_.CheckIsFree(hello_));
  has_tried_blocks_ = false;
  ForgetWhatMayHaveChanged();

  // The newest first: it is what dashboards and alerts read.
  const Timestamp oldest = OldestKept(/*of_all_series=*/false);
  const Hour current = HourOf(horizon_);
  const TallyState tallies = {replica_.tally().SumUntil(horizon_) - hello_.tally, replica_.epoch(),
                              hello_.epoch};
  if (std::exchange(compared_tallies_, std::nullopt) != tallies && oldest <= horizon_)
    MR_TRY(CompareCells({std::max(oldest, current * kHourMs), horizon_}).status());
  compared_tallies_ = tallies;
  const HourRange past = {HourOf(oldest), current - 1};
  const HourRange left = HoursLeftToSender(was_in_sync).Intersect(past);
  for (const HourRange hours : {left.empty() ? past : HourRange{left.max + 1, past.max},
                                left.empty() ? left : HourRange{past.min, left.min - 1}}) {
    if (!hours.empty()) MR_TRY(PullPastHours(hours));
  }
  compared_until_ = horizon_;
  MR_TRY(PullMetadata());
  link_.ForgetTimeouts();
  is_in_sync_ = !is_only_checking_;
  return is_only_checking_ ? MoreToDo() : absl::OkStatus();
}

// To check years may take hours: after a delete, their digests are computed again, and nodes with
// different retention rules differ throughout. That must neither hold up the repair of an outage,
// nor pass for a gap.
absl::Status Puller::PullPastHours(HourRange hours) {
  absl::Status status = TakeTurn(hours);
  is_filling_past_ = !status.ok() && (has_stored_ || (is_filling_past_ && !has_settled_));
  if (!absl::IsDeadlineExceeded(status) || is_filling_past_ || replica_.is_incomplete())
    return status;
  const Hour first = std::min(HourOf(compared_until_), hours.max) - kHoursOfLateSenders;
  MR_TRY(TakeTurn(hours.Intersect({.min = first})));
  is_only_checking_ = true;
  return absl::OkStatus();
}

absl::Status Puller::TakeTurn(HourRange hours) {
  deadline_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(options_.turn_ms);
  has_stored_ = has_settled_ = false;
  return CompareHours(hours, kWidestGroup).status();
}

absl::Status Puller::PullMetadata() {
  // A delete may take metadata with it, which the peer then must not give back.
  if (!HasMyDeletes()) return absl::OkStatus();
  MR_ASSIGN(const std::vector<MetricMetadata> mine, replica_.db().ReadMetadata(replica_.context()));
  for (const MetricMetadata& entry : mine) metadata_had_.insert(HashMetadata(entry));
  MR_ASSIGN(const auto theirs,
            link_.Ask<std::vector<MetricMetadata>>(
                {.kind = RequestKind::kMetadata, .key = DigestOfMetadata(mine)}));
  storage::BatchBuilder builder;
  std::vector<MetadataView>& missing = builder.batch().metadata;
  for (const MetricMetadata& entry : theirs) {
    if (!metadata_had_.contains(HashMetadata(entry))) missing.push_back(entry);
  }
  const size_t count = missing.size();
  if (count == 0 || !HasMyDeletes()) return absl::OkStatus();
  MR_TRY(WriteRepair(replica_.db(), builder.batch()));
  events_.on_repaired({.metadata = count});
  return absl::OkStatus();
}

absl::StatusOr<bool> Puller::CompareHours(HourRange hours, int64_t width) {
  MR_ASSIGN(
      const DigestsByGroup theirs,
      link_.Ask<DigestsByGroup>(
          {.kind = RequestKind::kHours, .times = hours, .count = static_cast<uint64_t>(width)}));
  if (theirs.empty()) return true;
  if (theirs.begin()->first < FloorDivide(hours.min, width) ||
      theirs.rbegin()->first > FloorDivide(hours.max, width))
    return link_.Malformed();
  MR_ASSIGN(const DigestsByGroup mine, replica_.digests().Sum(hours, width, replica_.context()));
  std::vector<int64_t> differing;
  for (const auto& [group, digest] : theirs) {
    const HourRange part = hours.Intersect({group * width, (group + 1) * width - 1});
    if (!settled_.Covers(part, width, {DigestIn(mine, group), digest})) differing.push_back(group);
  }
  const auto is_missing = [&mine](int64_t group) { return !mine.contains(group); };
  if (width > 1 && std::ranges::any_of(differing, is_missing) &&
      !std::exchange(has_tried_blocks_, true)) {
    MR_ASSIGN(const bool has_copied, CopyBlocks());
    has_stored_ |= has_copied;
    if (has_copied) return MoreToDo();
  }

  bool is_settled = true;
  for (std::span rest(differing); !rest.empty();) {
    if ((has_stored_ || has_settled_) && std::chrono::steady_clock::now() >= deadline_)
      return MoreToDo();
    // Neighbouring hours are taken together.
    size_t count = 1;
    while (width == 1 && count < rest.size() &&
           rest.last(count + 1).front() + 1 == rest.last(count).front() &&
           is_missing(rest.last(count + 1).front()) == is_missing(rest.back()))
      ++count;
    const std::span<const int64_t> groups = rest.last(count);
    rest = rest.first(rest.size() - count);
    const HourRange part =
        hours.Intersect({groups.front() * width, (groups.back() + 1) * width - 1});
    MR_ASSIGN(const bool is_part_settled, width > 1 ? CompareHours(part, width / kGroupsInAGroup)
                                          : is_missing(groups.back())
                                              ? Fetch(TimesOf(part), {})
                                              : CompareCells(TimesOf(part)));
    is_settled &= is_part_settled;
    has_settled_ |= is_part_settled;
    for (const int64_t group : groups) {
      if (is_part_settled) settled_.Add(width, group, {DigestIn(mine, group), theirs.at(group)});
    }
  }
  return is_settled;
}

absl::StatusOr<bool> Puller::CompareCells(TimeRange range) {
  MR_ASSIGN(const Cells mine, ComputeCells(replica_, range, /*groups=*/0));
  MR_ASSIGN(const Cells theirs,
            link_.Ask<Cells>(
                {.kind = RequestKind::kCells, .times = range, .count = mine.by_series.size()}));
  if (theirs.by_time.size() != Cells::kSlices || theirs.by_series.size() != mine.by_series.size())
    return link_.Malformed();
  const auto is_wanted = [](Digest own, Digest other) { return other != own && other != 0; };
  const TimeSlices slices = Cells::SlicesOf(range);
  TimeRange wanted = TimeRange::Empty();
  for (size_t slice = 0; slice < Cells::kSlices; ++slice) {
    if (!is_wanted(mine.by_time[slice], theirs.by_time[slice])) continue;
    const Timestamp start = slices.origin + static_cast<int64_t>(slice) * slices.width_ms;
    wanted.Extend({start, start + slices.width_ms - 1});
  }
  std::vector<bool> groups(mine.by_series.size());
  std::transform(mine.by_series.begin(), mine.by_series.end(), theirs.by_series.begin(),
                 groups.begin(), is_wanted);
  wanted = wanted.Intersect(range);
  if (wanted.empty() || groups == std::vector<bool>(groups.size())) return true;
  return Fetch(wanted, std::move(groups));
}

absl::StatusOr<bool> Puller::Fetch(TimeRange range, std::vector<bool> groups) {
  Request request = {.kind = RequestKind::kSamples,
                     .times = range,
                     .count = options_.page_samples,
                     .groups = std::move(groups)};
  MergeCounts all;
  while (true) {
    MR_TRY(replica_.context().Check());
    MR_ASSIGN(SamplePage answer, link_.Ask<SamplePage>(request));
    const auto is_inside = [range](const SeriesData& series) {
      return range.Covers(series.range());
    };
    const auto place = [](const Resume& resume) { return std::tie(resume.series, resume.time); };
    if (!std::ranges::all_of(answer.page, is_inside) ||
        (answer.next.has_value() && place(*answer.next) <= place(request.resume)))
      return link_.Malformed();
    MR_ASSIGN(const MergeCounts counts, Store(std::move(answer.page)));
    all.Add(counts);
    if (!answer.next.has_value()) return !all.stored_any() && all.kept == 0;
    request.resume = *std::move(answer.next);
  }
}

absl::StatusOr<MergeCounts> Puller::Store(Page page) {
  {
    const std::shared_ptr<const db::ReadView> view = AsView(replica_.db().Pin());
    const db::Version& version = view->version();
    const db::RetentionCutoffs cutoffs = CutoffsOf(version, hello_, replica_.clock().NowMs());
    for (SeriesData& series : page) {
      const Timestamp oldest =
          std::max(version.manifest.size_cutoff, cutoffs.CutoffFor(series.labels.view()));
      series.Filter([oldest](Timestamp time, Timestamp) { return time >= oldest; });
    }
  }
  absl::StatusOr<MergeCounts> counts = replica_.Merge(page, their_deletes_);
  const auto given_up = std::chrono::steady_clock::now() + kLongestWaitForFlush;
  while (storage::IsBackfillWait(counts.status()) && std::chrono::steady_clock::now() < given_up) {
    events_.on_gap(/*is_lasting=*/false);
    std::this_thread::sleep_for(kPauseForFlush);
    counts = replica_.Merge(page, their_deletes_);
  }
  if (!counts.ok()) {
    events_.on_gap(/*is_lasting=*/true);
  } else if (counts->stored_any()) {
    has_stored_ = true;
    events_.on_repaired({.samples = counts->samples,
                         .exemplars = counts->exemplars,
                         .replaced = counts->replaced,
                         .ties = counts->ties});
    events_.on_gap(/*is_lasting=*/false);
  }
  return counts;
}

}  // namespace millrace::peers
