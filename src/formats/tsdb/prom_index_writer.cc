#include "formats/tsdb/prom_index_writer.h"

#include <algorithm>
#include <array>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "base/text.h"

namespace millrace::formats {
namespace {

class PromIndexWriter {
 public:
  PromIndexWriter(io::FileSystem& fs, FileWindow spill, std::string path)
      : fs_(fs), spill_(std::move(spill)), out_(std::move(path)) {}

  absl::Status Write(size_t postings_per_pass) {
    out_.pending().append(kPromIndexHeader);
    MR_TRY(CountLabels());
    sections_[kSymbolsSection] = out_.size();
    MR_TRY(WriteSymbols());
    sections_[kSeriesSection] = out_.size();
    MR_TRY(WriteSeries());
    // No reader uses the label index or its table, and Prometheus leaves them empty too.
    sections_[kLabelIndexSection] = sections_[kPostingsSection] = out_.size();
    PutBig32(postings_table_, pairs_.size() + 1);
    MR_TRY(WritePostings({}, series_ids_));
    for (size_t first = 0; first < sorted_.size();) {
      MR_ASSIGN(first, WritePostingsFrom(first, postings_per_pass));
    }
    sections_[kLabelTableSection] = sections_[kPostingsTableSection] = out_.size();
    MR_TRY(WriteSized(postings_table_.view()));
    entry_.clear();
    for (const uint64_t offset : sections_) PutFixed(entry_, __builtin_bswap64(offset));
    PutChecked(out_.pending(), entry_.view());
    return out_.Sync(fs_);
  }

 private:
  // A distinct label.
  struct Pair {
    LabelView label;  // Borrows from the pair's key.
    uint32_t name_symbol = 0;
    uint32_t value_symbol = 0;
    size_t series = 0;
    uint32_t* next_posting = nullptr;  // During the pass that gathers its postings.
  };
  // A name and a value as they are packed in the spill file.
  using PairKeys = std::span<const std::string_view>;

  absl::Status ForEachSeries(absl::FunctionRef<absl::Status(PairKeys, std::string_view)> visit) {
    std::vector<std::string_view> keys;
    for (uint64_t offset = 0; offset < spill_.size();) {
      MR_ASSIGN(const uint64_t size, spill_.Varint(offset));
      MR_ASSIGN(const std::string_view record, spill_.Checked(offset, size));
      offset += size + sizeof(uint32_t);
      ByteReader in(record);
      keys.resize(in.Count());
      for (std::string_view& key : keys) key = in.String();
      MR_TRY(visit(keys, in.rest()));
    }
    return absl::OkStatus();
  }

  Pair& PairOf(std::string_view key) { return pairs_.at(ToAbsl(key)); }

  absl::Status CountLabels() {
    MR_TRY(ForEachSeries([&](PairKeys keys, std::string_view /*chunks*/) {
      for (const std::string_view key : keys) ++pairs_[ToAbsl(key)].series;
      return absl::OkStatus();
    }));
    for (auto& [key, pair] : pairs_) {
      ByteReader in(key);
      pair.label = {in.String(), in.rest()};
      sorted_.push_back(&pair);
    }
    std::ranges::sort(sorted_, {}, &Pair::label);
    return absl::OkStatus();
  }

  absl::Status WriteSymbols() {
    std::vector<std::string_view> symbols = {""};
    for (const Pair* pair : sorted_) {
      symbols.insert(symbols.end(), {pair->label.name, pair->label.value});
    }
    std::ranges::sort(symbols);
    symbols.erase(std::unique(symbols.begin(), symbols.end()), symbols.end());
    for (Pair* pair : sorted_) {
      pair->name_symbol = std::ranges::lower_bound(symbols, pair->label.name) - symbols.begin();
      pair->value_symbol = std::ranges::lower_bound(symbols, pair->label.value) - symbols.begin();
    }
    entry_.clear();
    PutBig32(entry_, symbols.size());
    for (const std::string_view symbol : symbols) PutString(entry_, symbol);
    return WriteSized(entry_.view());
  }

  absl::Status WriteSeries() {
    return ForEachSeries([&](PairKeys keys, std::string_view chunks) {
      Align(kPromSeriesAlignment);
      if (out_.size() / kPromSeriesAlignment > UINT32_MAX) return TooLarge();
      series_ids_.push_back(out_.size() / kPromSeriesAlignment);
      entry_.clear();
      PutVarint(entry_, keys.size());
      for (const std::string_view key : keys) {
        const Pair& pair = PairOf(key);
        PutVarint(entry_, pair.name_symbol);
        PutVarint(entry_, pair.value_symbol);
      }
      entry_.append(chunks);
      PutVarint(out_.pending(), entry_.size());
      return WriteChecked(entry_.view());
    });
  }

  // Writes the postings of as many pairs as one pass holds. Returns the pair after them.
  absl::StatusOr<size_t> WritePostingsFrom(size_t first, size_t max_entries) {
    size_t end = first + 1;
    size_t entries = sorted_[first]->series;
    while (end < sorted_.size() && entries + sorted_[end]->series <= max_entries) {
      entries += sorted_[end++]->series;
    }
    const std::span<Pair*> group = std::span(sorted_).subspan(first, end - first);
    std::vector<uint32_t> postings(entries);
    uint32_t* next = postings.data();
    for (Pair* pair : group) pair->next_posting = std::exchange(next, next + pair->series);

    const uint32_t* id = series_ids_.data();
    MR_TRY(ForEachSeries([&](PairKeys keys, std::string_view /*chunks*/) {
      for (const std::string_view key : keys) {
        if (Pair& pair = PairOf(key); pair.next_posting != nullptr) *pair.next_posting++ = *id;
      }
      ++id;
      return absl::OkStatus();
    }));
    for (Pair* pair : group) {
      const uint32_t* last = std::exchange(pair->next_posting, nullptr);
      MR_TRY(WritePostings(pair->label, {last - pair->series, last}));
    }
    return end;
  }

  // The empty label lists every series.
  absl::Status WritePostings(LabelView label, std::span<const uint32_t> ids) {
    constexpr uint64_t kStringsInKey = 2;
    Align(sizeof(uint32_t));
    PutVarint(postings_table_, kStringsInKey);
    PutString(postings_table_, label.name);
    PutString(postings_table_, label.value);
    PutVarint(postings_table_, out_.size());
    entry_.clear();
    PutBig32(entry_, ids.size());
    for (const uint32_t id : ids) PutBig32(entry_, id);
    return WriteSized(entry_.view());
  }

  void Align(uint64_t alignment) {
    out_.pending().resize(out_.pending().size() + (0 - out_.size()) % alignment, 0);
  }

  absl::Status WriteSized(std::string_view bytes) {
    if (bytes.size() > UINT32_MAX) return TooLarge();
    PutBig32(out_.pending(), bytes.size());
    return WriteChecked(bytes);
  }

  absl::Status WriteChecked(std::string_view bytes) {
    constexpr size_t kFlushBytes = 1 << 20;
    PutChecked(out_.pending(), bytes);
    return out_.pending().size() < kFlushBytes ? absl::OkStatus() : out_.Flush(fs_);
  }

  static absl::Status TooLarge() {
    return absl::OutOfRangeError(
        "a block's index is too large for Prometheus's format; lower --block-duration");
  }

  io::FileSystem& fs_;
  FileWindow spill_;
  SpooledFile out_;
  absl::flat_hash_map<std::string, Pair> pairs_;  // Gains no key after CountLabels().
  std::vector<Pair*> sorted_;
  std::vector<uint32_t> series_ids_;
  std::array<uint64_t, kPromIndexSections> sections_ = {};
  ByteBuffer postings_table_;
  ByteBuffer entry_;
};

}  // namespace

void SpillPromSeries(LabelsView labels, std::span<const PromChunkRef> chunks, ByteBuffer& spill) {
  ByteBuffer record;
  record.reserve(512);
  PutVarint(record, labels.size());
  for (const auto& [name, value] : labels) {
    PutVarint(record, VarintSize(name.size()) + name.size() + value.size());
    PutString(record, name);
    record.append(value);
  }
  // From here on it is the end of the series' entry in the index.
  PutVarint(record, chunks.size());
  const PromChunkRef* before = nullptr;
  for (const PromChunkRef& chunk : chunks) {
    const auto [min, max] = chunk.range;
    PutVarint(record, before == nullptr ? ZigZag(min) : WrappingSub(min, before->range.max));
    PutVarint(record, WrappingSub(max, min));
    PutVarint(record, before == nullptr ? chunk.place : ZigZag(chunk.place - before->place));
    before = &chunk;
  }
  PutVarint(spill, record.size());
  PutChecked(spill, record.view());
}

absl::Status WritePromIndex(io::FileSystem& fs, const std::string& spill_path,
                            const std::string& index_path, size_t postings_per_pass) {
  MR_ASSIGN(FileWindow spill, FileWindow::Open(fs, spill_path));
  return PromIndexWriter(fs, std::move(spill), index_path).Write(postings_per_pass);
}

}  // namespace millrace::formats
