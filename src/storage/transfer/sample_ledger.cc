#include "storage/transfer/sample_ledger.h"

#include <algorithm>
#include <utility>

#include <absl/hash/hash.h>

#include "base/bytes.h"
#include "model/serialization.h"

namespace millrace::storage {
namespace {

// Two different values have one chance in 2^32 of passing as a repeat.
uint32_t HashOfValue(uint64_t bits) { return (bits ^ bits >> 29) * 0x9e3779b97f4a7c15 >> 32; }

}  // namespace

// The rows of one series and time go to one part, and keep their order there.
class SampleLedger::Parts {
 public:
  Parts(const std::string& dir, uint64_t rows, size_t part_rows)
      : spool_(dir), parts_(1 + rows / part_rows), piece_rows_(PieceRows(rows, part_rows)) {}

  // For the rows that wait in each part, and the table of one part. Both grow by doubling.
  static size_t Bytes(uint64_t rows, size_t part_rows) {
    const uint64_t waiting = std::min(rows, (1 + rows / part_rows) * PieceRows(rows, part_rows));
    return (2 * waiting + 3 * std::min<uint64_t>(rows, part_rows)) * sizeof(Row);
  }

  absl::Status Add(const Row& row) {
    // Other bits than those that a part's hash table uses.
    const uint64_t hash = absl::Hash<Key>()({row.series, row.time}) >> 32;
    Part& part = parts_[hash % parts_.size()];
    PutFixed(part.open, row);
    if (part.open.size() < piece_rows_ * sizeof(Row)) return absl::OkStatus();
    part.pieces.push_back(spool_.size());
    MR_TRY(spool_.Append(part.open.view()));
    part.open.clear();
    return absl::OkStatus();
  }

  absl::Status Compare(Visit visit) {
    ByteBuffer piece;
    for (const Part& part : parts_) {
      latest_.erase(latest_.begin(), latest_.end());
      for (const uint64_t offset : part.pieces) {
        MR_TRY(spool_.Read(offset, piece_rows_ * sizeof(Row), piece));
        CompareRows(piece.view(), visit);
      }
      CompareRows(part.open.view(), visit);
    }
    return absl::OkStatus();
  }

 private:
  using Key = std::pair<uint64_t, Timestamp>;

  struct Part {
    std::vector<uint64_t> pieces;
    ByteBuffer open;
  };

  struct Latest {
    uint64_t place = 0;
    uint32_t value_hash = 0;
    uint32_t file = 0;
  };

  static size_t PieceRows(uint64_t rows, size_t part_rows) {
    return std::max<size_t>(part_rows / (1 + rows / part_rows), 32);
  }

  void CompareRows(std::string_view rows, Visit visit) {
    for (size_t at = 0; at < rows.size(); at += sizeof(Row)) {
      const auto row = Load<Row>(rows.data() + at);
      const auto [entry, is_new] = latest_.try_emplace({row.series, row.time});
      const Latest old = std::exchange(entry->second, {row.place, row.value_hash, row.file});
      if (is_new) continue;
      visit({old.value_hash == row.value_hash ? Loss::Kind::kRepeated : Loss::Kind::kOverwritten,
             row.time, old.place, old.file, row.place, row.file});
    }
  }

  Spool spool_;
  std::vector<Part> parts_;
  const size_t piece_rows_;
  absl::flat_hash_map<Key, Latest> latest_;
};

// A batch is the count of its series; the key and retention of each; and then its rows.
absl::Status SampleLedger::Add(const WriteBatch& series, const SampleRows& rows,
                               std::span<const uint64_t> places) {
  encoded_.clear();
  keys_.clear();
  PutVarint(encoded_, series.keys.size());
  for (uint32_t number = 0; number < series.keys.size(); ++number) {
    MR_TRY(series.labels->ReadLabels(number, labels_));
    keys_.push_back(SeriesKey(series.keys[number]));
    const int64_t keep_ms = retention_.keep_ms ? retention_.keep_ms(labels_) : 0;
    if (keep_ms != 0 && (shortest_keep_ms_ == 0 || keep_ms < shortest_keep_ms_))
      shortest_keep_ms_ = keep_ms;
    PutFixed(encoded_, keys_.back());
    PutVarint(encoded_, keep_ms);
  }
  NoteTimes(rows);

  char* out = encoded_.Room(rows.size() * (3 * kMaxVarintBytes + sizeof(uint32_t)));
  const SampleRows::HistogramRow* histogram = rows.histograms.begin();
  int64_t number = 0;
  Timestamp time = 0;
  uint64_t place = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    uint64_t bits = rows.values[i];
    if (histogram != rows.histograms.end() && histogram->row == i)
      bits = FingerprintOf(rows.at(histogram++->packed), kPackedLabelsKey).low;
    out = StoreVarint(out, ZigZag(rows.series[i] - std::exchange(number, rows.series[i])));
    out = StoreVarint(out, ZigZag(WrappingSub(rows.times[i], std::exchange(time, rows.times[i]))));
    out = StoreVarint(out, places[i] - std::exchange(place, places[i]));
    out = Store(out, HashOfValue(bits));
  }
  encoded_.SetEnd(out);
  batches_.push_back({log_.size(), encoded_.size(), file_});
  return log_.Append(encoded_.view());
}

// Makes `labels_` canonical, so that every spelling of a series has one key.
uint64_t SampleLedger::SeriesKey(const Fingerprint& key_as_sent) {
  const size_t empty = std::erase_if(labels_, [](LabelView label) { return label.value.empty(); });
  if (empty == 0 && std::ranges::is_sorted(labels_)) return key_as_sent.low;
  std::ranges::sort(labels_);
  packed_.clear();
  PackLabels(labels_, packed_);
  return FingerprintOf(packed_.view(), kPackedLabelsKey).low;
}

bool SampleLedger::CanSpare(size_t bytes) const {
  return memory_ == nullptr || memory_->used() + bytes <= memory_->limit() / 2;
}

bool SampleLedger::HasRoomForSeries() {
  constexpr size_t kMaxSeries = 200'000;
  constexpr size_t kBytesPerSeries = 128;  // With the free slots, and the old table while it grows.
  constexpr size_t kStepBytes = 64 * kBytesPerSeries;
  if (known_.size() * kBytesPerSeries < reservation_.bytes()) return true;
  is_known_closed_ = is_known_closed_ || known_.size() >= kMaxSeries || !CanSpare(kStepBytes) ||
                     !reservation_.Grow(kStepBytes).ok();
  return !is_known_closed_;
}

void SampleLedger::NoteTimes(const SampleRows& rows) {
  for (const uint64_t key : keys_) {
    if (HasRoomForSeries()) known_.try_emplace(key);
  }
  std::vector<SeriesTimes*> times_of;
  times_of.reserve(keys_.size());
  for (const uint64_t key : keys_) {
    const auto found = known_.find(key);
    times_of.push_back(found == known_.end() ? nullptr : &found->second);
    has_doubt_ |= found == known_.end();
  }
  TimeRange all = times_;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Timestamp time = rows.times[i];
    all.Extend({time, time});
    SeriesTimes* const times = times_of[rows.series[i]];
    if (times == nullptr) continue;
    const bool is_in_doubt = times->all.Contains(time);
    (is_in_doubt ? times->in_doubt : times->all).Extend({time, time});
    if (is_in_doubt) has_doubt_ = true;
  }
  times_ = all;
}

absl::Status SampleLedger::Scan(Scope scope, Visit expired,
                                absl::FunctionRef<absl::Status(const Row&)> in_doubt) const {
  struct Series {
    uint64_t key;
    Timestamp cutoff;
    TimeRange in_doubt;
  };
  std::vector<Series> all;
  ByteBuffer bytes;
  const size_t first = scope == Scope::kLastFile ? first_batch_of_file_ : 0;
  for (const Extent& batch : std::span(batches_).subspan(first)) {
    MR_TRY(log_.Read(batch.offset, batch.size, bytes));
    ByteReader in(bytes.view());
    all.resize(in.Count());
    for (Series& series : all) {
      series.key = in.Fixed<uint64_t>();
      series.cutoff = OldestKept(held_, static_cast<int64_t>(in.Varint()));
      const auto found = known_.find(series.key);
      series.in_doubt = found == known_.end() ? TimeRange() : found->second.in_doubt;
    }
    Row row = {.file = batch.file};
    for (size_t number = 0; !in.empty();) {
      number += in.Signed();
      if (number >= all.size()) return absl::DataLossError("a temporary file is damaged");
      row.series = all[number].key;
      row.time = WrappingAdd(row.time, in.Signed());
      row.place += in.Varint();
      row.value_hash = in.Fixed<uint32_t>();
      if (row.time < all[number].cutoff) {
        expired({Loss::Kind::kExpired, row.time, row.place, row.file});
      } else if (all[number].in_doubt.Contains(row.time)) {
        MR_TRY(in_doubt(row));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status SampleLedger::Audit(Scope scope, Visit visit) {
  if (retention_.held) held_ = retention_.held();
  held_.max = std::max(held_.max, std::min(times_.max, retention_.dry_run_now));
  if (!has_doubt_ && times_.min >= OldestKept(held_, shortest_keep_ms_)) return absl::OkStatus();
  uint64_t rows_in_doubt = 0;
  MR_TRY(Scan(scope, visit, [&](const Row&) {
    ++rows_in_doubt;
    return absl::OkStatus();
  }));
  if (rows_in_doubt == 0) return absl::OkStatus();
  const auto bytes = [rows_in_doubt](size_t rows) { return Parts::Bytes(rows_in_doubt, rows); };
  size_t part_rows = std::min<uint64_t>(part_rows_, rows_in_doubt + 1);
  while (part_rows > 1 && !CanSpare(bytes(part_rows)) && bytes(part_rows / 2) < bytes(part_rows))
    part_rows /= 2;
  MemoryReservation reservation(memory_);
  MR_TRY(Annotate(reservation.Grow(bytes(part_rows)), "the check for overwritten rows"));
  Parts parts(spool_dir_, rows_in_doubt, part_rows);
  MR_TRY(Scan(
      scope, [](const Loss&) {}, [&](const Row& row) { return parts.Add(row); }));
  return parts.Compare(visit);
}

}  // namespace millrace::storage
