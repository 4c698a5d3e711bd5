#include "head/selection_cache.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/text.h"
#include "index/search.h"

namespace millrace::head {

// How far an entry is known to be complete.
struct alignas(uint64_t) Coverage {
  SeriesId series = 0;     // It has all matches with a lower id.
  uint32_t witnesses = 0;  // How many of all those series have the witness label.
};

namespace {

// Whether the selector asks for a label that no series has, as each query does to rule out deltas.
bool AsksForAbsentName(const index::LabelPool& pool, std::span<const Matcher> selector) {
  return std::ranges::any_of(selector, [&](const Matcher& matcher) {
    return matcher.type() == MatchType::kNotEqual && matcher.value().empty() &&
           pool.FindName(matcher.name()) == index::kNoSymbol;
  });
}

// A label that every match has, and few other series. While it gains no series, the selector gains
// none, so churn elsewhere costs no search.
index::LabelId ChooseWitness(const index::LabelPool& pool, std::span<const Matcher> selector) {
  index::LabelId best = index::kNoSymbol;
  uint32_t fewest = 1 << 14;
  for (const Matcher& matcher : selector) {
    if (matcher.type() != MatchType::kEqual) continue;
    const index::NameId name = pool.FindName(matcher.name());
    if (name == index::kNoSymbol || matcher.value().empty()) continue;
    const index::LabelId label = pool.Find(name, matcher.value());
    if (label == index::kNoSymbol || pool.series_count(label) >= fewest) continue;
    best = label;
    fewest = pool.series_count(label);
  }
  return best;
}

// The postings may already have series from `known` on.
Coverage CoverageUpTo(const index::LabelPool& pool, index::LabelId witness, SeriesId known) {
  Buffer<SeriesId> postings;
  if (witness != index::kNoSymbol) pool.AppendPostings(witness, postings);
  return {known,
          static_cast<uint32_t>(std::ranges::lower_bound(postings, known) - postings.begin())};
}

// Adds `sorted` to `series`, and puts all in label order.
absl::Status SortInto(const index::SeriesIndex& index, std::span<const SeriesId> sorted,
                      Buffer<SeriesId>& series, const storage::ReadContext& context) {
  constexpr size_t kSortedPerInsertion = 32;
  constexpr size_t kInsertionsBetweenChecks = 1024;
  const bool inserts = series.size() < sorted.size() / kSortedPerInsertion;
  MemoryReservation reservation(context.memory);
  MR_TRY(reservation.Grow((series.capacity() + sorted.size()) * sizeof(SeriesId)));
  if (!inserts) series.append(sorted);
  MR_TRY(reservation.Grow(index::BytesToSort(index, series)));
  MR_TRY(index::SortByLabels(index, series, [&] { return context.Check(); }));
  if (!inserts) return absl::OkStatus();

  Buffer<SeriesId> merged;
  merged.reserve(sorted.size() + series.size());
  std::vector<LabelView> labels;
  std::vector<LabelView> other;
  for (size_t i = 0; i < series.size(); ++i) {
    if (i % kInsertionsBetweenChecks == 0) MR_TRY(context.Check());
    index.ReadLabels(series[i], labels);
    const auto place = std::ranges::partition_point(sorted, [&](SeriesId id) {
      index.ReadLabels(id, other);
      return CompareLabels(other, labels) < 0;
    });
    merged.append({sorted.begin(), place});
    merged.push_back(series[i]);
    sorted = {place, sorted.end()};
  }
  merged.append(sorted);
  series.swap(merged);
  return absl::OkStatus();
}

}  // namespace

struct SelectionCache::Entry {
  std::string key;
  std::vector<SeriesId> series;
  index::LabelId witness = index::kNoSymbol;
  std::atomic<Coverage> coverage = Coverage();
  size_t place = 0;  // In `entries_`, under the cache's lock.

  size_t bytes() const {
    constexpr size_t kOverhead = 224;  // This, three heap blocks, and its slots.
    return kOverhead + key.size() + series.size() * sizeof(SeriesId);
  }
};

absl::StatusOr<Buffer<SeriesId>> SelectionCache::Select(const index::SeriesIndex& index,
                                                        std::span<const Matcher> selector,
                                                        Narrow narrow, size_t max_bytes,
                                                        const storage::ReadContext& context) {
  const index::LabelPool& pool = index.labels();
  Buffer<SeriesId> series;
  if (AsksForAbsentName(pool, selector)) return series;
  ByteBuffer key;
  key.reserve(256);
  for (const Matcher& matcher : selector) {
    key.push_back(static_cast<char>(matcher.type()));
    PutString(key, matcher.name());
    PutString(key, matcher.value());
  }
  const SeriesId known = index.size();
  const std::shared_ptr<Entry> cached = Find(key.view());
  const Coverage covered = cached != nullptr ? cached->coverage.load() : Coverage();
  const auto old = cached != nullptr ? std::span(cached->series) : std::span<SeriesId>();
  if (cached != nullptr &&
      (covered.series >= known || (cached->witness != index::kNoSymbol &&
                                   pool.series_count(cached->witness) == covered.witnesses))) {
    series.append(old);
    narrow(series);
    return series;
  }

  // An entry needs all matches. They are not worth testing and sorting if `narrow` drops most.
  bool is_complete = true;
  const auto keep_new = [&](Buffer<SeriesId>& candidates) {
    constexpr size_t kFewCandidates = 1024;
    candidates.SetEnd(std::remove_if(candidates.begin(), candidates.end(), [&](SeriesId id) {
      return id < covered.series || id >= known;
    }));
    if (candidates.size() <= kFewCandidates) return;
    Buffer<SeriesId> near;
    near.append(candidates);
    narrow(near);
    is_complete = 2 * near.size() >= candidates.size();
    if (!is_complete) candidates.swap(near);
  };
  ++searches_;
  MR_ASSIGN(series, index::FindSeries(index, selector, keep_new, [&] { return context.Check(); }));
  if (is_complete && series.empty() && cached != nullptr && cached->witness != index::kNoSymbol) {
    cached->coverage = CoverageUpTo(pool, cached->witness, known);
    series.append(old);
  } else {
    MR_TRY(SortInto(index, old, series, context));
    // One entry must not push out most of the others.
    if (is_complete && key.size() + series.size() * sizeof(SeriesId) <= max_bytes / 4) {
      auto entry = std::make_shared<Entry>();
      entry->key = key.view();
      entry->series.assign(series.begin(), series.end());
      entry->witness = ChooseWitness(pool, selector);
      entry->coverage = CoverageUpTo(pool, entry->witness, known);
      Store(std::move(entry), max_bytes);
    }
  }
  narrow(series);
  return series;
}

std::shared_ptr<SelectionCache::Entry> SelectionCache::Find(std::string_view key) const {
  const MutexLock lock(mutex_);
  const auto found = by_key_.find(ToAbsl(key));
  return found != by_key_.end() ? found->second : nullptr;
}

// Rules and dashboards ask in a cycle. If that is a little too long for the cache, dropping the
// least recently used entry would miss every time, so a random one goes.
void SelectionCache::Store(std::shared_ptr<Entry> entry, size_t max_bytes) {
  const absl::string_view key = entry->key;
  const MutexLock lock(mutex_);
  if (const auto found = by_key_.find(key); found != by_key_.end()) Remove(*found->second);
  if (entry->bytes() > max_bytes) return;
  while (bytes_ + entry->bytes() > max_bytes) Remove(*entries_[random_() % entries_.size()]);
  bytes_ += entry->bytes();
  entry->place = entries_.size();
  entries_.push_back(entry.get());
  by_key_[key] = std::move(entry);
}

void SelectionCache::Remove(const Entry& entry) {
  bytes_ -= entry.bytes();
  entries_.back()->place = entry.place;
  entries_[entry.place] = entries_.back();
  entries_.pop_back();
  by_key_.erase(by_key_.find(entry.key));
}

}  // namespace millrace::head
