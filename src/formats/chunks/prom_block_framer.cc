#include "formats/chunks/prom_block_framer.h"

#include <algorithm>

namespace millrace::formats {

PromBlockFramer::PromBlockFramer(PromBlockReader& reader, Relabeler relabeler,
                                 PromBlockPosition start)
    : reader_(reader), relabeler_(std::move(relabeler)), chunk_(start.chunk) {
  reader_.SeekTo(start.series_offset);
}

PromBlockFramer::Piece PromBlockFramer::Next(uint64_t samples) {
  framer_.ClearFrames();
  samples_ = 0;
  Piece piece;
  for (;;) {
    if (!in_series_) {
      const absl::StatusOr<bool> found = reader_.NextSeries();
      piece.damage.Update(found.status());
      in_series_ = found.value_or(false);
      if (!in_series_) break;
      relabeler_.Apply(reader_.labels(), labels_);
    }
    if (chunk_ >= reader_.chunks().size()) {
      framer_.EndSeries();
      in_series_ = false;
      chunk_ = 0;
    } else if (samples_ >= samples || framer_.held_bytes() >= kPromPieceBytes) {
      framer_.EndSeries();
      break;
    } else if (const absl::Status added = AddChunk(reader_.chunks()[chunk_++]); !added.ok()) {
      piece.damage.Update(Annotate(added, FormatLabels(reader_.labels())));
      ++piece.unreadable_chunks;
    }
  }
  piece.frames = framer_.frames();
  piece.samples = samples_;
  piece.next = {reader_.series_offset(), chunk_};
  piece.is_last = !in_series_;
  return piece;
}

absl::Status PromBlockFramer::AddChunk(const PromChunkRef& ref) {
  MR_ASSIGN(const codec::PromChunkView chunk, reader_.ReadChunk(ref));
  const auto touches = [&](TimeRange deleted) { return deleted.Overlaps(ref.range); };
  if (std::ranges::none_of(reader_.deleted(), touches)) {
    framer_.AppendChunk(labels_, chunk);
    samples_ += codec::PromChunkSamples(chunk.encoding, chunk.bytes);
    return absl::OkStatus();
  }
  return decoder_.Decode(chunk.encoding, chunk.bytes, [&](const codec::PromSamplesView& samples) {
    return AddUndeleted(AsBatch(samples));
  });
}

absl::Status PromBlockFramer::AddUndeleted(const storage::SampleBatchView& batch) {
  for (size_t i = 0; i < batch.size(); ++i) {
    const auto covers = [&](TimeRange deleted) { return deleted.Contains(batch.times[i]); };
    if (std::ranges::any_of(reader_.deleted(), covers)) continue;
    storage::SampleBatchView sample = batch.Slice(i, 1);
    if (!sample.histograms.empty()) {
      histogram_ = sample.histograms.front();
      MR_TRY(NormalizeHistogram(histogram_));  // The encoder takes only valid ones.
      sample.histograms = {&histogram_, 1};
    }
    framer_.Append(labels_, sample);
    ++samples_;
  }
  return absl::OkStatus();
}

}  // namespace millrace::formats
