#include "db/write/wal_record.h"

#include <absl/container/flat_hash_map.h>

#include "base/text.h"
#include "base/word_varint.h"
#include "model/serialization.h"

namespace millrace::db {
namespace {

// A row's first byte: the number of value bytes that follow it, and these flags.
constexpr uint8_t kRowValueBytesMask = 0x0f;
constexpr uint8_t kRowNewSeries = 0x10;  // The id is not the previous row's plus one.
constexpr uint8_t kRowNewTime = 0x20;

absl::Status MalformedRecord() { return absl::DataLossError("a WAL record is malformed"); }

// How a row's id and time differ from the expected ones, and how that is written. An import sends
// one series after another, so each of its rows has a step, and mostly that of the row before.
struct RowStep {
  uint8_t flags = 0;  // None, if no step is remembered.
  int64_t ids = 0;
  int64_t ms = 0;
  size_t size = 0;     // At most 8.
  uint64_t bytes = 0;  // Those past `size` mean nothing.
};

// There must be room for two varints.
char* StoreRowStep(char* at, int64_t ids, int64_t ms, char& lead, RowStep& last) {
  if (ids == last.ids && ms == last.ms) {
    lead |= last.flags;
    Store(at, last.bytes);
    return at + last.size;
  }
  char* const start = at;
  const uint8_t flags = (ids != 0 ? kRowNewSeries : 0) | (ms != 0 ? kRowNewTime : 0);
  lead |= flags;
  if (flags == kRowNewTime && ZigZag(ms) < ShortVarint::kLimit) {
    const ShortVarint varint(ZigZag(ms));
    last = {flags, ids, ms, varint.size, varint.bytes};
    Store(at, varint.bytes);
    return at + varint.size;
  }
  Store<uint64_t>(start, 0);
  if (ids != 0) at = StoreVarint(at, ZigZag(ids));
  if (ms != 0) at = StoreVarint(at, ZigZag(ms));
  if (const size_t size = at - start; size <= sizeof(last.bytes))
    last = {flags, ids, ms, size, Load<uint64_t>(start)};
  return at;
}

// Replaces `step` with the one that `in` has next, for a row with some `flags`.
void ReadRowStep(ByteReader& in, uint8_t flags, RowStep& step) {
  const size_t before = in.remaining();
  const bool has_word = before >= sizeof(step.bytes);
  const uint64_t bytes = has_word ? Load<uint64_t>(in.rest().data()) : 0;
  if (has_word && flags == step.flags && (bytes ^ step.bytes) << (64 - 8 * step.size) == 0) {
    in.Bytes(step.size);
    return;
  }
  // Series with times of their own have a step of any length in every row.
  if (uint64_t number = 0; has_word && flags == kRowNewTime) {
    if (const size_t size = DecodeLowVarint(bytes, number); size > 0) {
      step = {flags, 0, UnZigZag(number), size, bytes};
      in.Bytes(size);
      return;
    }
  }
  step.ids = (flags & kRowNewSeries) != 0 ? in.Signed() : 0;
  step.ms = (flags & kRowNewTime) != 0 ? in.Signed() : 0;
  step.size = before - in.remaining();
  step.bytes = bytes;
  step.flags = has_word && step.size > 0 && step.size <= sizeof(bytes) ? flags : 0;
}

// Integers and short decimals end in zero bytes, which are left out.
void EncodeRows(const storage::SampleRows& rows, std::span<const SeriesId> ids, ByteBuffer& out) {
  constexpr size_t kMaxRowBytes = 1 + sizeof(FloatBits) + 2 * kMaxVarintBytes;
  constexpr size_t kRowsPerStep = 512;
  SeriesId expected_id = 0;
  Timestamp last_time = 0;
  RowStep step;
  PutVarint(out, rows.size());
  const uint32_t* const series = rows.series.data();
  const Timestamp* const times = rows.times.data();
  const FloatBits* const values = rows.values.data();
  for (size_t row = 0; row < rows.size();) {
    const size_t end = std::min(row + kRowsPerStep, rows.size());
    char* at = out.Room((end - row) * kMaxRowBytes);
    for (; row < end; ++row) {
      const SeriesId id = ids[series[row]];
      const Timestamp time = times[row];
      const FloatBits value = values[row];
      const int zero_bytes = std::countr_zero(value | uint64_t{1} << 63) / 8;
      const int size = 8 - zero_bytes - (value == 0 ? 1 : 0);
      char* const lead = at;
      Store(Store<uint8_t>(lead, size), value >> (8 * zero_bytes));
      at += 1 + size;
      if (id != expected_id || time != last_time) [[unlikely]] {
        const int64_t id_step = int64_t{id} - expected_id;
        at = StoreRowStep(at, id_step, WrappingSub(time, std::exchange(last_time, time)), *lead,
                          step);
      }
      expected_id = id + 1;
    }
    out.SetEnd(at);
  }
}

storage::SampleRows::Extent KeepBytes(std::string_view bytes, storage::SampleRows& rows) {
  const auto offset = static_cast<uint32_t>(rows.bytes.size());
  rows.bytes.append(bytes);
  return {offset, static_cast<uint32_t>(bytes.size())};
}

bool HasValidHistograms(const storage::SampleRows& rows) {
  Histogram histogram;
  return std::ranges::all_of(rows.histograms, [&](const storage::SampleRows::HistogramRow& row) {
    ByteReader in(rows.at(row.packed));
    UnpackHistogram(in, histogram);
    return in.ok() && in.empty() && histogram.schema <= kMaxSchema &&
           NormalizeHistogram(histogram).ok();
  });
}

bool HasValidExemplars(const storage::SampleRows& rows) {
  std::vector<LabelView> labels;
  return std::ranges::all_of(rows.exemplars, [&](const storage::SampleRows::ExemplarRow& row) {
    ByteReader in(rows.at(row.packed_labels));
    UnpackCanonicalLabels(in, labels);
    return in.ok() && in.empty();
  });
}

// A head compares metadata entries by their bytes, so each entry must have exactly one encoding.
bool IsValidPackedMetadata(std::string_view packed) {
  ByteReader in(packed);
  ByteBuffer again;
  PackMetadata(UnpackMetadata(in), again);
  return in.ok() && again.view() == packed;
}

bool IsStorableText(std::string_view text) { return !text.empty() && IsValidUtf8(text); }

}  // namespace

void EncodeRecordBody(const storage::SampleRows& rows, std::span<const SeriesId> ids,
                      std::span<const std::string_view> packed_metadata, ByteBuffer& out) {
  EncodeRows(rows, ids, out);
  // Growing in steps would copy, and leave holes in the heap. Each extent has a size and a place.
  if (!rows.bytes.empty()) out.Room(rows.bytes.size() + 4 * rows.histograms.size());
  PutVarint(out, rows.start_times.size());
  Timestamp last_start = 0;
  for (const Timestamp start : rows.start_times)
    PutSigned(out, WrappingSub(start, std::exchange(last_start, start)));
  PutVarint(out, rows.histograms.size());
  uint32_t next_row = 0;
  for (const storage::SampleRows::HistogramRow& histogram : rows.histograms) {
    PutVarint(out, histogram.row - std::exchange(next_row, histogram.row + 1));
    PutString(out, rows.at(histogram.packed));
  }
  PutVarint(out, rows.exemplars.size());
  for (const storage::SampleRows::ExemplarRow& exemplar : rows.exemplars) {
    PutVarint(out, ids[exemplar.series]);
    PutSigned(out, exemplar.time);
    PutFixed(out, exemplar.value);
    PutString(out, rows.at(exemplar.packed_labels));
  }
  PutVarint(out, packed_metadata.size());
  for (const std::string_view entry : packed_metadata) PutString(out, entry);
}

// Each record spells out every label that it uses, once, and never refers to a label in another
// record. Damage to one record then loses only that record's series.
void EncodeRecordSeries(Generation generation, const index::SeriesIndex& index, SeriesId first,
                        SeriesId end, ByteBuffer& out) {
  PutVarint(out, generation);
  PutVarint(out, first);
  PutVarint(out, end - first);
  absl::flat_hash_map<index::LabelId, uint32_t> numbers;
  for (SeriesId series = first; series < end; ++series) {
    index.ForEachLabel(series, [&](index::LabelId label) {
      const auto [entry, is_new] = numbers.try_emplace(label, numbers.size() + 1);
      PutVarint(out, entry->second);
      if (!is_new) return;
      PutString(out, index.labels().view(label).name);
      PutString(out, index.labels().value_of(label));
    });
    PutVarint(out, 0);
  }
}

// Flattened, so that the reader stays in registers.
[[gnu::flatten]] void WalRecord::DecodeRows(ByteReader& reader, SeriesId& highest) {
  const size_t count = reader.Count();
  SeriesId* const ids = rows.series.Extend(count);
  Timestamp* const times = rows.times.Extend(count);
  FloatBits* const values = rows.values.Extend(count);
  ByteReader in = reader;
  SeriesId id = 0;
  SeriesId most = 0;
  Timestamp time = 0;
  RowStep step;
  for (size_t row = 0; row < count; ++row, ++id) {
    const auto lead = in.Fixed<uint8_t>();
    const size_t size = lead & kRowValueBytesMask;
    if (size > sizeof(FloatBits) || size > in.remaining()) return reader.Fail();
    FloatBits bytes = 0;
    if (in.remaining() >= sizeof(bytes)) [[likely]] {
      bytes = Load<FloatBits>(in.rest().data());
    } else {
      std::memcpy(&bytes, in.rest().data(), size);
    }
    in.Bytes(size);
    values[row] = bytes << (32 - 4 * size) << (32 - 4 * size);
    if (lead > kRowValueBytesMask) [[unlikely]] {
      ReadRowStep(in, lead & ~kRowValueBytesMask, step);
      id += static_cast<SeriesId>(step.ids);
      time = WrappingAdd(time, step.ms);
    }
    ids[row] = id;
    times[row] = time;
    most = std::max(most, id);
  }
  highest = most;
  reader = in;
}

void WalRecord::DecodeRareColumns(ByteReader& in, SeriesId& highest) {
  rows.start_times.resize(in.Count());
  if (rows.start_times.size() > rows.size()) in.Fail();
  Timestamp last_start = 0;
  for (Timestamp& start : rows.start_times)
    start = last_start = WrappingAdd(last_start, in.Signed());

  rows.histograms.resize(in.Count());
  if (!rows.histograms.empty()) rows.bytes.reserve(in.remaining());
  uint64_t next_row = 0;
  for (storage::SampleRows::HistogramRow& histogram : rows.histograms) {
    const uint64_t skipped = in.Varint();
    if (skipped >= rows.size() - next_row) return in.Fail();
    histogram = {static_cast<uint32_t>(next_row + skipped), KeepBytes(in.String(), rows)};
    next_row += skipped + 1;
  }

  rows.exemplars.resize(in.Count());
  for (storage::SampleRows::ExemplarRow& exemplar : rows.exemplars) {
    exemplar = {static_cast<SeriesId>(in.Varint()), in.Signed(), in.Fixed<FloatBits>(),
                KeepBytes(in.String(), rows)};
    highest = std::max(highest, exemplar.series);
  }

  packed_metadata.resize(in.Count());
  for (std::string_view& entry : packed_metadata) entry = in.String();
}

absl::Status WalRecord::Decode(std::string_view record) {
  rows.Clear();
  ByteReader in(record);
  SeriesId highest = 0;
  DecodeRows(in, highest);
  DecodeRareColumns(in, highest);
  generation = in.Varint();
  const uint64_t first = in.Varint();
  const uint64_t end = first + in.Count();
  const bool uses_series = rows.size() > 0 || !rows.exemplars.empty();
  if (!in.ok() || first > end || end >= kNoSeries || (uses_series && highest >= end))
    return MalformedRecord();
  first_new_series = static_cast<SeriesId>(first);
  series_end = static_cast<SeriesId>(end);
  new_series_ = in.rest();
  return absl::OkStatus();
}

absl::Status WalRecord::DecodeStored(std::string_view record) {
  MR_TRY(Decode(record));
  constexpr Generation kMaxGenerations = INT64_MAX;  // Leaves room to count on.
  const bool is_valid = generation <= kMaxGenerations && HasValidHistograms(rows) &&
                        HasValidExemplars(rows) &&
                        std::ranges::all_of(packed_metadata, IsValidPackedMetadata);
  return is_valid ? absl::OkStatus() : MalformedRecord();
}

absl::Status WalRecord::InternSeries(index::SeriesIndex& index,
                                     absl::FunctionRef<void(SeriesId, SeriesId)> added) const {
  ByteReader in(new_series_);
  std::vector<index::LabelId> numbered;
  std::vector<index::LabelId> labels;
  index::SeriesIndex::Staged staged;
  for (SeriesId series = first_new_series; series < series_end; ++series) {
    labels.clear();
    for (uint64_t number = in.Varint(); number != 0; number = in.Varint()) {
      if (number == numbered.size() + 1) {
        const LabelView text = {in.String(), in.String()};
        if (!IsStorableText(text.name) || !IsStorableText(text.value)) return MalformedRecord();
        numbered.push_back(index.mutable_labels().Intern(text));
      }
      if (number > numbered.size()) return MalformedRecord();
      const index::LabelId label = numbered[number - 1];
      if (!labels.empty() &&
          index.labels().view(labels.back()).name >= index.labels().view(label).name) {
        return MalformedRecord();
      }
      labels.push_back(label);
    }
    if (!in.ok()) return MalformedRecord();
    staged.Add(labels);
  }
  if (!in.empty()) return MalformedRecord();
  SeriesId logged = first_new_series;
  index.InternStaged(staged, [&](SeriesId id) { added(logged++, id); });
  return absl::OkStatus();
}

}  // namespace millrace::db
