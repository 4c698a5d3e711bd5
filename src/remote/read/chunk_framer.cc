#include "remote/read/chunk_framer.h"

#include "base/crc32c.h"
#include "remote/read/read_wire.h"

namespace millrace::remote {

void ChunkFramer::Append(LabelsView labels, const storage::SampleBatchView& batch) {
  StartSeries(labels);
  cutter_.Append(batch, [this](const codec::PromChunkView& chunk) { AddChunk(chunk); });
}

void ChunkFramer::AppendChunk(LabelsView labels, const codec::PromChunkView& chunk) {
  StartSeries(labels);
  cutter_.Finish([this](const codec::PromChunkView& earlier) { AddChunk(earlier); });
  AddChunk(chunk);
}

void ChunkFramer::StartSeries(LabelsView labels) {
  if (std::exchange(in_series_, true)) return;
  PutLabelFields(labels, series_);
  label_bytes_ = series_.size();
}

void ChunkFramer::EndSeries() {
  if (!std::exchange(in_series_, false)) return;
  cutter_.Finish([this](const codec::PromChunkView& chunk) { AddChunk(chunk); });
  CloseFrame();
  series_.clear();
}

void ChunkFramer::AddChunk(const codec::PromChunkView& chunk) {
  const auto encoding = static_cast<int64_t>(chunk.encoding);  // From a file, it may be any byte.
  const size_t size = (1 + VarintSize(chunk.range.min)) + (1 + VarintSize(chunk.range.max)) +
                      (1 + VarintSize(encoding)) + NestedFieldSize(chunk.bytes.size());
  if (series_.size() > label_bytes_ &&
      PayloadSize(series_.size() + NestedFieldSize(size)) > max_frame_bytes_) {
    CloseFrame();
    series_.resize(label_bytes_);
  }
  char* at = StoreFieldHead(series_.Extend(NestedFieldSize(size)), 2, size);
  at = StoreVarintField(at, 1, chunk.range.min);
  at = StoreVarintField(at, 2, chunk.range.max);
  at = StoreVarintField(at, 3, encoding);
  StoreBytesField(at, 4, chunk.bytes);
}

size_t ChunkFramer::PayloadSize(size_t series_bytes) const {
  return NestedFieldSize(series_bytes) + (query_index_ == 0 ? 0 : 1 + VarintSize(query_index_));
}

void ChunkFramer::CloseFrame() {
  const size_t size = PayloadSize(series_.size());
  char* checksum = StoreVarint(frames_.Extend(VarintSize(size) + sizeof(uint32_t) + size), size);
  char* payload = checksum + sizeof(uint32_t);
  char* at = StoreBytesField(payload, 1, series_.view());
  if (query_index_ != 0) StoreVarintField(at, 2, static_cast<int64_t>(query_index_));
  Store(checksum, __builtin_bswap32(Crc32c({payload, size})));
}

}  // namespace millrace::remote
