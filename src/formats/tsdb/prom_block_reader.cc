#include "formats/tsdb/prom_block_reader.h"

#include <algorithm>
#include <array>

#include "io/files.h"

namespace millrace::formats {

absl::StatusOr<std::unique_ptr<PromBlockReader>> PromBlockReader::Open(io::FileSystem& fs,
                                                                       std::string dir) {
  MR_ASSIGN(FileWindow index, FileWindow::Open(fs, io::JoinPath(dir, "index")));
  MR_TRY(index.CheckHeader(kPromIndexHeader));
  std::unique_ptr<PromBlockReader> reader(
      new PromBlockReader(fs, std::move(dir), std::move(index)));
  MR_TRY(reader->ReadSections());
  MR_TRY(reader->ReadTombstones());
  return reader;
}

absl::Status PromBlockReader::ReadSections() {
  std::array<uint64_t, kPromIndexSections> sections;
  const uint64_t end =
      index_.size() - std::min<uint64_t>(index_.size(), sizeof(sections) + sizeof(uint32_t));
  MR_ASSIGN(const std::string_view table, index_.Checked(end, sizeof(sections)));
  ByteReader in(table);
  for (uint64_t& offset : sections) offset = __builtin_bswap64(in.Fixed<uint64_t>());
  if (std::ranges::max(sections) > end || sections[kSymbolsSection] == 0 ||
      sections[kSeriesSection] == 0) {
    return index_.Damaged(end, "a section lies outside the file");
  }
  next_offset_ = series_start_ = sections[kSeriesSection];
  series_end_ = end;
  for (const uint64_t offset : std::span(sections).subspan(kLabelIndexSection)) {
    if (offset >= series_start_) series_end_ = std::min(series_end_, offset);
  }
  return ReadSymbols(sections[kSymbolsSection]);
}

absl::Status PromBlockReader::ReadSymbols(uint64_t offset) {
  MR_ASSIGN(const std::string_view size, index_.At(offset, sizeof(uint32_t)));
  MR_ASSIGN(symbol_table_, index_.Checked(offset + sizeof(uint32_t), LoadBig32(size.data())));
  ByteReader in(symbol_table_);
  for (uint32_t left = __builtin_bswap32(in.Fixed<uint32_t>()); left > 0 && in.ok(); --left) {
    symbol_offsets_.push_back(symbol_table_.size() - in.remaining());
    in.String();
  }
  return in.ok() ? absl::OkStatus() : index_.Damaged(offset, "the symbol table is broken");
}

// Thanos uploads no such file.
absl::Status PromBlockReader::ReadTombstones() {
  absl::StatusOr<FileWindow> file = FileWindow::Open(fs_, io::JoinPath(dir_, "tombstones"));
  if (!file.ok()) return absl::IsNotFound(file.status()) ? absl::OkStatus() : file.status();
  MR_TRY(file->CheckHeader(kPromTombstonesHeader));
  constexpr uint64_t kStart = kPromTombstonesHeader.size();
  MR_ASSIGN(const std::string_view bytes,
            file->Checked(kStart, file->size() - kStart - sizeof(uint32_t)));
  ByteReader in(bytes);
  while (!in.empty()) tombstones_.push_back({in.Varint(), {in.Signed(), in.Signed()}});
  if (!in.ok()) return file->Damaged(kStart, "a tombstone is cut short");
  std::ranges::sort(tombstones_, {}, &Tombstone::series);
  return absl::OkStatus();
}

absl::StatusOr<bool> PromBlockReader::NextSeries() {
  const uint64_t id =
      (std::min(next_offset_, series_end_) + kPromSeriesAlignment - 1) / kPromSeriesAlignment;
  uint64_t offset = series_offset_ = id * kPromSeriesAlignment;
  if (offset >= series_end_) return false;
  MR_ASSIGN(const uint64_t size, index_.Varint(offset));
  if (offset > series_end_ || size > series_end_ - offset) {
    return index_.Damaged(series_offset_, "a series runs past its section");
  }
  MR_ASSIGN(const std::string_view entry, index_.Checked(offset, size));
  if (!ParseSeries(entry)) return index_.Damaged(series_offset_, "a series is broken");
  next_offset_ = offset + size + sizeof(uint32_t);

  deleted_.clear();
  for (auto tombstone = std::ranges::lower_bound(tombstones_, id, {}, &Tombstone::series);
       tombstone != tombstones_.end() && tombstone->series == id; ++tombstone) {
    deleted_.push_back(tombstone->range);
  }
  return true;
}

bool PromBlockReader::ParseSeries(std::string_view entry) {
  ByteReader in(entry);
  const auto symbol = [&] {
    const uint64_t number = in.Varint();
    if (number < symbol_offsets_.size()) {
      return ByteReader(std::string_view(symbol_table_).substr(symbol_offsets_[number])).String();
    }
    in.Fail();
    return std::string_view();
  };
  labels_.resize(in.Count());
  for (LabelView& label : labels_) label = {symbol(), symbol()};

  chunks_.resize(in.Count());
  const PromChunkRef* before = nullptr;
  for (PromChunkRef& chunk : chunks_) {
    chunk.range.min = before == nullptr ? in.Signed() : WrappingAdd(before->range.max, in.Varint());
    chunk.range.max = WrappingAdd(chunk.range.min, in.Varint());
    chunk.place = before == nullptr ? in.Varint() : before->place + in.Signed();
    before = &chunk;
  }
  return in.ok();
}

double PromBlockReader::progress() const {
  if (series_offset_ >= series_end_) return 1;
  return static_cast<double>(std::max(series_offset_, series_start_) - series_start_) /
         static_cast<double>(series_end_ - series_start_ + 1);
}

absl::StatusOr<codec::PromChunkView> PromBlockReader::ReadChunk(const PromChunkRef& ref) {
  if (!segment_.has_value() || segment_number_ != ref.place >> 32) {
    MR_ASSIGN(FileWindow file, FileWindow::Open(fs_, PromSegmentPath(dir_, ref.place >> 32)));
    MR_TRY(file.CheckHeader(kPromSegmentHeader));
    segment_ = std::move(file);
    segment_number_ = ref.place >> 32;
  }
  uint64_t offset = ref.place & UINT32_MAX;
  MR_ASSIGN(const uint64_t size, segment_->Varint(offset));
  // The checksum also covers the encoding, which the size leaves out.
  MR_ASSIGN(const std::string_view bytes,
            segment_->Checked(offset, std::min(size, segment_->size()) + 1));
  return codec::PromChunkView{static_cast<codec::PromEncoding>(bytes[0]), ref.range,
                              bytes.substr(1)};
}

}  // namespace millrace::formats
