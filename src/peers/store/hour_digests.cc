#include "peers/store/hour_digests.h"

#include <set>

#include <absl/container/flat_hash_map.h>

#include "base/text.h"
#include "db/retention/retention_grace.h"
#include "io/sealed_file.h"
#include "peers/store/series_scan.h"

namespace millrace::peers {
namespace {

constexpr std::string_view kDigestsName = "DIGESTS";
constexpr io::FileFormat kDigestsFormat = {"MRPH", 1};
// One pass reads a partition's worth. Over empty time the passes double.
constexpr int64_t kHoursInAPass = 96;
// A head that spans more is read, to find the hours that it really has.
constexpr int64_t kHoursOfALiveHead = 4;

}  // namespace

HourDigests::HourDigests(io::FileSystem& fs, std::string dir, const db::Db& db,
                         const PeerOptions& options)
    : fs_(fs), dir_(std::move(dir)), db_(db), options_(options) {
  const auto contents = io::ReadSealed(fs, io::JoinPath(dir_, kDigestsName), kDigestsFormat);
  const MutexLock lock(mutex_);
  is_saved_ = contents.ok() && Decode(*contents);
  if (is_saved_) return;
  digests_.clear();
  stale_.Add(kAllHours);
}

HourDigests::Expiry HourDigests::ExpiryOf(const db::ReadMark& mark) {
  std::set<int64_t> ages = {mark.retention.keep_ms};
  for (const db::RetentionRule& rule : mark.retention.rules) ages.insert(rule.keep_ms);
  Expiry expiry = {db::HashOfAges(mark.retention)};
  for (const int64_t age : ages) {
    if (age != 0) expiry.cutoffs.push_back(HourOf(SaturatingAdd(mark.retention_reference, -age)));
  }
  return expiry;
}

HourDigests::Parts HourDigests::PartsOf(const db::Manifest& manifest) {
  Parts parts = {{manifest.store_id, TimeRange()}};
  for (const db::BlockEntry& block : manifest.blocks) parts[block.name] = block.stats.range;
  for (const db::Tombstone& tombstone : manifest.tombstones)
    parts[Cat("tombstone ", tombstone.id)] = tombstone.deletion->range;
  return parts;
}

bool HourDigests::Decode(std::string_view contents) {
  ByteReader in(contents);
  expiry_.policy = in.Fixed<uint64_t>();
  expiry_.cutoffs.resize(in.Count());
  for (Hour& cutoff : expiry_.cutoffs) cutoff = in.Signed();
  for (size_t count = in.Count(); count > 0; --count) {
    const std::string name(in.String());
    parts_[name] = {in.Signed(), in.Signed()};
  }
  for (size_t count = in.Count(); count > 0; --count) stale_.Add({in.Signed(), in.Signed()});
  Hour hour = 0;
  for (size_t count = in.Count(); count > 0; --count) {
    hour = WrappingAdd(hour, in.Signed());
    if (!kAllHours.Contains(hour)) return false;
    digests_[hour] = in.Fixed<Digest>();
  }
  return in.ok();
}

absl::Status HourDigests::Save(const storage::ReadContext& context) {
  const MutexLock lock(mutex_);
  MR_ASSIGN(const std::shared_ptr<const db::ReadView> view, CatchUp(context));
  Parts parts = PartsOf(view->version().manifest);
  if (is_saved_ && parts == parts_) return absl::OkStatus();
  HourSet stale = stale_;
  for (const auto& [generation, hours] : unflushed_) stale.Add(hours);

  ByteBuffer out;
  const auto put_range = [&out](TimeRange range) {
    PutSigned(out, range.min);
    PutSigned(out, range.max);
  };
  PutFixed(out, expiry_.policy);
  PutVarint(out, expiry_.cutoffs.size());
  for (const Hour cutoff : expiry_.cutoffs) PutSigned(out, cutoff);
  PutVarint(out, parts.size());
  for (const auto& [name, range] : parts) {
    PutString(out, name);
    put_range(range);
  }
  PutVarint(out, stale.run_count());
  stale.ForEachRun(put_range);
  PutVarint(out, digests_.size());
  Hour before = 0;
  for (const auto& [hour, digest] : digests_) {
    PutSigned(out, hour - std::exchange(before, hour));
    PutFixed(out, digest);
  }
  MR_TRY(io::WriteSealed(fs_, dir_, kDigestsName, kDigestsFormat, out.view()));
  parts_ = std::move(parts);
  is_saved_ = true;
  return absl::OkStatus();
}

absl::Status HourDigests::MarkChangesBeforeStart(const db::Version& version,
                                                 const storage::ReadContext& context) {
  if (options_.fault == PlantedFault::kStaleDigestsAfterStart) return absl::OkStatus();
  const Parts parts = PartsOf(version.manifest);
  for (const auto& [name, range] : parts) {
    if (!parts_.contains(name)) stale_.Add(HoursOf(range));
  }
  for (const auto& [name, range] : parts_) {
    if (!parts.contains(name)) stale_.Add(HoursOf(range));
  }
  for (const db::HeadEntry& entry : version.heads) {
    HourSet& hours = unflushed_[entry.generation];
    const HourRange spanned = HoursOf(entry.head->store().range());
    if (spanned.empty() || spanned.max - spanned.min < kHoursOfALiveHead) {
      hours.Add(spanned);
    } else {
      MR_ASSIGN(const auto list, entry.head->Select({}, TimeRange(), context));
      MR_TRY(DigestSeries(*list, {}, [&](uint64_t, Hour hour, Digest) {
        hours.Add({hour, hour});
      }));
    }
    stale_.Add(hours);
  }
  return absl::OkStatus();
}

void HourDigests::MarkExpiry(Expiry expiry) {
  if (expiry.policy != expiry_.policy || expiry.cutoffs.size() != expiry_.cutoffs.size()) {
    for (const Hour cutoff : expiry.cutoffs) stale_.Add({.max = cutoff});
    for (const Hour cutoff : expiry_.cutoffs) stale_.Add({.max = cutoff});
  } else {
    for (size_t i = 0; i < expiry.cutoffs.size(); ++i) {
      const Hour before = expiry_.cutoffs[i];
      const Hour after = expiry.cutoffs[i];
      if (after != before) stale_.Add({std::min(before, after), std::max(before, after)});
    }
  }
  expiry_ = std::move(expiry);
}

absl::StatusOr<std::shared_ptr<const db::ReadView>> HourDigests::CatchUp(
    const storage::ReadContext& context) {
  const uint64_t exemplar_sequence = exemplars_.sequence();
  std::shared_ptr<const db::ReadView> view = AsView(db_.Pin());
  const db::Version& version = view->version();
  if (!has_caught_up_) MR_TRY(MarkChangesBeforeStart(version, context));
  has_caught_up_ = true;
  const db::ReadMark mark = view->mark();
  std::vector<TimeRange> changes = mark.log->ChangedAfter(std::exchange(sequence_, mark.sequence));
  std::ranges::copy(exemplars_.ChangedAfter(std::exchange(exemplar_sequence_, exemplar_sequence)),
                    std::back_inserter(changes));
  for (const TimeRange changed : changes) {
    stale_.Add(HoursOf(changed));
    for (const db::HeadEntry& entry : version.heads)
      unflushed_[entry.generation].Add(HoursOf(changed.Intersect(entry.head->store().range())));
  }
  unflushed_.erase(unflushed_.begin(), unflushed_.lower_bound(version.manifest.first_generation));
  MarkExpiry(ExpiryOf(mark));
  return view;
}

absl::StatusOr<bool> HourDigests::Compute(const db::ReadView& view, HourRange hours,
                                          const storage::ReadContext& context) {
  MR_ASSIGN(const auto list, view.SelectStored({}, TimesOf(hours), context));
  absl::flat_hash_map<Hour, Digest> sums;
  MR_TRY(
      DigestSeries(*list, {}, [&sums](uint64_t, Hour hour, Digest part) { sums[hour] += part; }));
  digests_.erase(digests_.lower_bound(hours.min), digests_.upper_bound(hours.max));
  digests_.insert(sums.begin(), sums.end());
  stale_.Remove(hours);
  is_saved_ = false;
  return !sums.empty();
}

absl::StatusOr<DigestsByGroup> HourDigests::Sum(HourRange hours, int64_t width,
                                                const storage::ReadContext& context) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(options_.turn_ms / 2);
  const MutexLock lock(mutex_);
  MR_ASSIGN(const std::shared_ptr<const db::ReadView> view, CatchUp(context));
  TimeRange held = TimeRange::Empty();
  for (const db::BlockEntry& block : view->version().manifest.blocks)
    held.Extend(block.stats.range);
  for (const db::HeadEntry& entry : view->version().heads) held.Extend(entry.head->store().range());
  const Hour oldest = HourOf(held.min);

  int64_t pass = kHoursInAPass;
  for (HourRange run = stale_.LastIn(hours); !run.empty(); run = stale_.LastIn(hours)) {
    if (run.max >= oldest) run.min = std::max(run.min, FloorDivide(run.max, pass) * pass);
    MR_ASSIGN(const bool has_data, Compute(*view, run, context));
    pass = has_data ? kHoursInAPass : std::min(2 * pass, kAllHours.max);
    if (std::chrono::steady_clock::now() >= deadline && !stale_.LastIn(hours).empty())
      return absl::DeadlineExceededError("the digests are still being computed");
  }
  DigestsByGroup sums;
  for (auto at = digests_.lower_bound(hours.min); at != digests_.end() && at->first <= hours.max;
       ++at)
    sums[FloorDivide(at->first, width)] += at->second;
  return sums;
}

}  // namespace millrace::peers
