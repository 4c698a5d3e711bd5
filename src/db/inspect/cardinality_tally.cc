#include "db/inspect/cardinality_tally.h"

#include <bit>

#include "base/fingerprint.h"

namespace millrace::db {
namespace {

constexpr uint64_t kSeenInPeriod = 1;
constexpr uint64_t kSeenInPrevious = 2;
constexpr uint64_t kSeenBits = kSeenInPeriod | kSeenInPrevious;
constexpr size_t kLabelReservationStep = 64 << 10;

uint64_t Scramble(uint64_t number) {
  number = (number ^ (number >> 30)) * 0xbf58476d1ce4e5b9;
  number = (number ^ (number >> 27)) * 0x94d049bb133111eb;
  return number ^ (number >> 31);
}

size_t SlotOf(uint64_t key, size_t slots) { return key >> std::countl_zero(slots - 1); }

// The share of the series' bytes that falls into `part` of its range.
double BytesIn(const storage::IndexedSeries& series, TimeRange part) {
  if (part.empty()) return 0;
  if (part == series.range) return series.bytes;
  const auto length = [](TimeRange range) {
    return static_cast<double>(static_cast<uint64_t>(WrappingSub(range.max, range.min))) + 1;
  };
  return series.bytes * length(part) / length(series.range);
}

}  // namespace

CardinalityTally::CardinalityTally(TimeRange period, TimeRange previous,
                                   const storage::ReadContext& context)
    : period_(period),
      previous_(previous),
      seed_(FingerprintOf("cardinality", 0).low),
      label_reservation_(context.memory),
      seen_reservation_(context.memory),
      paused_reservation_(context.memory) {}

absl::StatusOr<uint32_t> CardinalityTally::NumberLabel(const LabelView& label) {
  const index::LabelId number = labels_.Intern(label);
  if (number < counts_.size()) return number;
  counts_.Extend();
  const size_t bytes = labels_.bytes() + counts_.bytes();
  if (bytes > ReservedMemory::capacity() / 2)
    return absl::OutOfRangeError("there are too many label values to count; narrow match[]");
  if (bytes > label_reservation_.bytes())
    MR_TRY(label_reservation_.GrowTo(bytes + kLabelReservationStep));
  return number;
}

// A 62-bit hash, with a seed that clients do not know. Among ten million series, the chance that
// two are counted as one is about one in 100,000.
uint64_t CardinalityTally::KeyOf(std::span<const uint32_t> labels) const {
  uint64_t key = 0;
  for (const uint32_t label : labels) key += Scramble(seed_ + label * 0x9e3779b97f4a7c15);
  return key & ~kSeenBits;
}

uint64_t CardinalityTally::MarkSeen(uint64_t key, uint64_t periods) {
  size_t slot = SlotOf(key, seen_.size());
  while (seen_[slot] != 0 && (seen_[slot] & ~kSeenBits) != key)
    slot = (slot + 1) & (seen_.size() - 1);
  const uint64_t before = seen_[slot];
  seen_count_ += before == 0;
  seen_[slot] |= key | periods;
  return periods & ~before;
}

absl::Status CardinalityTally::ReserveSeen(size_t more) {
  const size_t slots = std::bit_ceil((seen_count_ + more) * 4 / 3 + 2);
  if (slots <= seen_.size()) return absl::OkStatus();
  MR_TRY(seen_reservation_.GrowTo((slots + seen_.size()) * sizeof(uint64_t)));
  Buffer<uint64_t> old;
  old.swap(seen_);
  seen_.assign(slots, 0);
  seen_count_ = 0;
  for (const uint64_t entry : old) {
    if (entry != 0) MarkSeen(entry & ~kSeenBits, entry & kSeenBits);
  }
  return absl::OkStatus();
}

void CardinalityTally::SetDeletions(DeletePredicates deletions) {
  if (deletions == deletions_) return;
  deletion_index_ = storage::IndexOfDeletions(deletions);
  deletions_ = std::move(deletions);
}

absl::Status CardinalityTally::MarkPaused(LabelsView labels, TimeRange period) {
  std::vector<uint32_t> numbers;
  for (const LabelView& label : labels) {
    MR_ASSIGN(numbers.emplace_back(), NumberLabel(label));
  }
  paused_[KeyOf(numbers)] |= period == period_ ? kSeenInPeriod : kSeenInPrevious;
  return paused_reservation_.GrowTo(paused_.capacity() * sizeof(decltype(paused_)::value_type));
}

void CardinalityTally::FindDeleted(const storage::IndexedSeries& series) {
  deleted_.clear();
  if (!deletion_index_.bounds().Overlaps(series.range)) return;
  views_.clear();
  for (const uint32_t label : series.labels) views_.push_back(labels_.view(label));
  deletion_index_.FindRanges(views_, deleted_);
}

// `range` with its deleted ends cut off. A delete in the middle does not change it.
TimeRange CardinalityTally::Surviving(TimeRange range) const {
  if (deleted_.empty()) return range;
  const std::vector<TimeRange> parts = storage::UndeletedParts(range, deleted_);
  return parts.empty() ? TimeRange::Empty() : TimeRange{parts.front().min, parts.back().max};
}

// Neighbours share most labels, so a label is credited once for a run of series that have it.
void CardinalityTally::ContinueRuns(std::span<const uint32_t> labels,
                                    const CardinalityCounts& sum) {
  if (labels.size() > runs_.size()) runs_.resize(labels.size());
  for (size_t place = 0; place < runs_.size(); ++place) {
    Run& run = runs_[place];
    const index::LabelId label = place < labels.size() ? labels[place] : index::kNoSymbol;
    if (label == run.label) continue;
    if (run.label != index::kNoSymbol) {
      counts_[run.label].Add(
          {sum.series - run.began.series, sum.previous_series - run.began.previous_series,
           sum.bytes - run.began.bytes, sum.previous_bytes - run.began.previous_bytes});
    }
    run = {label, sum};
  }
  runs_.resize(labels.size());
}

absl::Status CardinalityTally::Visit(std::span<const storage::IndexedSeries> series) {
  constexpr size_t kPrefetchAhead = 16;
  MR_TRY(ReserveSeen(series.size()));
  keys_.clear();
  for (const storage::IndexedSeries& one : series) keys_.push_back(KeyOf(one.labels));

  CardinalityCounts sum;
  for (size_t i = 0; i < series.size(); ++i) {
    if (i + kPrefetchAhead < series.size())
      __builtin_prefetch(&seen_[SlotOf(keys_[i + kPrefetchAhead], seen_.size())], 1);
    const storage::IndexedSeries& one = series[i];
    FindDeleted(one);
    const auto paused = paused_.find(keys_[i]);
    const auto part_in = [&](TimeRange period, uint64_t bit) {
      const bool is_paused = paused != paused_.end() && (paused->second & bit) != 0;
      return is_paused ? TimeRange::Empty() : Surviving(one.range.Intersect(period));
    };
    const TimeRange now = part_in(period_, kSeenInPeriod);
    const TimeRange before = part_in(previous_, kSeenInPrevious);
    const uint64_t periods =
        (now.empty() ? 0 : kSeenInPeriod) | (before.empty() ? 0 : kSeenInPrevious);
    if (periods == 0) continue;
    const uint64_t unseen = MarkSeen(keys_[i], periods);
    if (unseen == 0 && one.bytes == 0) continue;
    ContinueRuns(one.labels, sum);
    sum.Add({unseen & kSeenInPeriod, unseen / kSeenInPrevious, BytesIn(one, now),
             BytesIn(one, before)});
  }
  ContinueRuns({}, sum);
  total_.Add(sum);
  return absl::OkStatus();
}

}  // namespace millrace::db
