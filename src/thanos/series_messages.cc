#include "thanos/series_messages.h"

#include <xxhash.h>

#include "thanos/store_wire.h"

namespace millrace::thanos {

void SeriesMessages::StartSeries(LabelsView labels) {
  series_.clear();
  remote::PutLabelFields(labels, series_);
  label_bytes_ = series_.size();
}

absl::Status SeriesMessages::Append(const storage::SampleBatchView& samples) {
  cutter_.Append(samples, [this](const codec::PromChunkView& chunk) { AddChunk(chunk); });
  return status_;
}

absl::Status SeriesMessages::EndSeries() {
  cutter_.Finish([this](const codec::PromChunkView& chunk) { AddChunk(chunk); });
  CloseEntry();
  return status_;
}

absl::Status SeriesMessages::Finish() {
  if (batched_ > 0) WriteBatched();
  return status_;
}

void SeriesMessages::AddChunk(const codec::PromChunkView& chunk) {
  if (series_.size() > label_bytes_ && batch_.size() + series_.size() >= kFullBytes) CloseEntry();
  // Query drops a replica's copy of a chunk by its hash.
  const uint64_t hash = XXH64(chunk.bytes.data(), chunk.bytes.size(), 0);
  const size_t raw_size = 2 + remote::NestedFieldSize(chunk.bytes.size()) + (1 + VarintSize(hash));
  const size_t size = (1 + VarintSize(chunk.range.min)) + (1 + VarintSize(chunk.range.max)) +
                      remote::NestedFieldSize(raw_size);
  char* at = remote::StoreFieldHead(series_.Extend(remote::NestedFieldSize(size)), 2, size);
  at = remote::StoreVarintField(at, 1, chunk.range.min);
  at = remote::StoreVarintField(at, 2, chunk.range.max);
  at = remote::StoreFieldHead(at, 3, raw_size);
  // Thanos numbers the encodings from 0.
  at = remote::StoreVarintField(at, 1, static_cast<int64_t>(chunk.encoding) - 1);
  at = remote::StoreBytesField(at, 2, chunk.bytes);
  remote::StoreVarintField(at, 3, static_cast<int64_t>(hash));
}

void SeriesMessages::CloseEntry() {
  PutStoreBytes(batch_, 1, series_.view());
  series_.resize(label_bytes_);
  if (++batched_ == batch_size_ || batch_.size() >= kFullBytes) WriteBatched();
}

// A series is field 1 both of a batch and of a message, so a batch of one is a message already.
void SeriesMessages::WriteBatched() {
  message_.clear();
  if (batch_size_ > 1) PutStoreBytes(message_, 4, batch_.view());
  if (status_.ok()) status_ = write_(batch_size_ > 1 ? message_.view() : batch_.view());
  batch_.clear();
  batched_ = 0;
}

}  // namespace millrace::thanos
