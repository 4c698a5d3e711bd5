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
  Parts(const std::string& dir, size_t count)
      : spool_(dir), parts_(count), piece_rows_(std::max<size_t>(kPartRows / count, 128)) {}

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

  void CompareRows(std::string_view rows, Visit visit) {
    for (size_t at = 0; at < rows.size(); at += sizeof(Row)) {
      const auto row = Load<Row>(rows.data() + at);
      const auto [entry, is_new] = latest_.try_emplace({row.series, row.time});
      const auto [place, hash] = std::exchange(entry->second, {row.place, row.value_hash});
      if (is_new) continue;
      visit({hash == row.value_hash ? Loss::Kind::kRepeated : Loss::Kind::kOverwritten, row.time,
             place, row.place});
    }
  }

  Spool spool_;
  std::vector<Part> parts_;
  const size_t piece_rows_;
  absl::flat_hash_map<Key, std::pair<uint64_t, uint32_t>> latest_;  // A place and a value's hash.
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
  batches_.push_back({log_.size(), encoded_.size()});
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

void SampleLedger::NoteTimes(const SampleRows& rows) {
  for (const uint64_t key : keys_) {
    if (known_.size() < kMaxKnownSeries) known_.try_emplace(key);
  }
  std::vector<SeriesTimes*> times_of;
  times_of.reserve(keys_.size());
  for (const uint64_t key : keys_) {
    const auto found = known_.find(key);
    times_of.push_back(found == known_.end() ? nullptr : &found->second);
    has_doubt_ |= found == known_.end();
  }
  Timestamp earliest = earliest_;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Timestamp time = rows.times[i];
    earliest = std::min(earliest, time);
    SeriesTimes* const times = times_of[rows.series[i]];
    if (times == nullptr) continue;
    const bool is_in_doubt = times->all.Contains(time);
    (is_in_doubt ? times->in_doubt : times->all).Extend({time, time});
    if (is_in_doubt) has_doubt_ = true;
  }
  earliest_ = earliest;
}

Timestamp SampleLedger::Cutoff(int64_t keep_ms) const {
  return keep_ms == 0 ? held_.min : std::max(held_.min, SaturatingAdd(held_.max, -keep_ms));
}

absl::Status SampleLedger::Scan(Visit expired,
                                absl::FunctionRef<absl::Status(const Row&)> in_doubt) const {
  struct Series {
    uint64_t key;
    Timestamp cutoff;
    TimeRange in_doubt;
  };
  std::vector<Series> all;
  ByteBuffer bytes;
  for (const Extent& batch : batches_) {
    MR_TRY(log_.Read(batch.offset, batch.size, bytes));
    ByteReader in(bytes.view());
    all.resize(in.Count());
    for (Series& series : all) {
      series.key = in.Fixed<uint64_t>();
      series.cutoff = Cutoff(static_cast<int64_t>(in.Varint()));
      const auto found = known_.find(series.key);
      series.in_doubt = found == known_.end() ? TimeRange() : found->second.in_doubt;
    }
    Row row = {};
    for (size_t number = 0; !in.empty();) {
      number += in.Signed();
      if (number >= all.size()) return absl::DataLossError("a temporary file is damaged");
      row.series = all[number].key;
      row.time = WrappingAdd(row.time, in.Signed());
      row.place += in.Varint();
      row.value_hash = in.Fixed<uint32_t>();
      if (row.time < all[number].cutoff) {
        expired({Loss::Kind::kExpired, row.time, row.place});
      } else if (all[number].in_doubt.Contains(row.time)) {
        MR_TRY(in_doubt(row));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status SampleLedger::Audit(Visit visit) {
  if (retention_.held) held_ = retention_.held();
  if (!has_doubt_ && earliest_ >= Cutoff(shortest_keep_ms_)) return absl::OkStatus();
  uint64_t rows_in_doubt = 0;
  MR_TRY(Scan(visit, [&](const Row&) {
    ++rows_in_doubt;
    return absl::OkStatus();
  }));
  if (rows_in_doubt == 0) return absl::OkStatus();
  Parts parts(spool_dir_, 1 + rows_in_doubt / part_rows_);
  MR_TRY(Scan([](const Loss&) {}, [&](const Row& row) { return parts.Add(row); }));
  return parts.Compare(visit);
}

}  // namespace millrace::storage
