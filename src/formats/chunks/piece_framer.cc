#include "formats/chunks/piece_framer.h"

#include <functional>

#include "base/text.h"
#include "formats/victoria/export_reply.h"
#include "formats/victoria/native_reply.h"
#include "remote/read/read_client.h"

namespace millrace::formats {

absl::Status PieceFramer::Read(ByteSource& reply, remote::ReadForm form) {
  const auto add_chunk = [this](const FramedChunk& framed) { return AddChunk(framed); };
  const auto add_samples = std::bind_front(&PieceFramer::Add, this);
  const auto note = std::bind_front(&PieceFramer::NoteInvalid, this);
  MR_TRY(form == remote::ReadForm::kStreamedChunks
             ? ReadPromChunks(reply, add_chunk)
             : remote::ReadSamplesReply(reply, kMaxSamplesReplyBytes, {add_samples, note}));
  return Finish();
}

absl::StatusOr<uint64_t> PieceFramer::ReadVictoriaReply(ByteSource& reply) {
  MR_ASSIGN(const uint64_t conflicts,
            ReadVictoriaExport(reply, range_,
                               {std::bind_front(&PieceFramer::Add, this),
                                std::bind_front(&PieceFramer::NoteInvalid, this)}));
  MR_TRY(Finish());
  return conflicts;
}

absl::StatusOr<uint64_t> PieceFramer::ReadVictoriaNativeReply(ByteSource& reply) {
  MR_ASSIGN(const uint64_t conflicts,
            ReadVictoriaNativeExport(reply, range_,
                                     {std::bind_front(&PieceFramer::Add, this),
                                      std::bind_front(&PieceFramer::NoteInvalid, this)}));
  MR_TRY(Finish());
  return conflicts;
}

absl::Status PieceFramer::Add(uint64_t entry, LabelsView labels,
                              const storage::SampleBatchView& batch) {
  MR_TRY(Enter(entry, labels));
  return AddSamples(batch);
}

absl::Status PieceFramer::Enter(uint64_t entry, LabelsView labels) {
  if (std::exchange(entry_, entry) == entry) return absl::OkStatus();
  framer_.EndSeries();
  relabeler_.Apply(labels, labels_);
  return joins_ == nullptr ? absl::OkStatus() : joins_->Remember(relabeler_, labels);
}

absl::Status PieceFramer::AddChunk(const FramedChunk& framed) {
  MR_TRY(Enter(framed.entry, framed.labels));
  const codec::PromChunkView& chunk = framed.chunk;
  const size_t samples = codec::PromChunkSamples(chunk.encoding, chunk.bytes);
  if (samples > 0 && range_.Covers(chunk.range)) {
    framer_.AppendChunk(labels_, chunk);
    return Count(samples);
  }
  return DecodeFramedChunk(framed, decoder_, [this](const storage::SampleBatchView& batch) {
    return AddSamples(batch);
  });
}

absl::Status PieceFramer::AddSamples(storage::SampleBatchView batch) {
  batch = batch.Within(range_);
  while (!batch.empty()) {
    const size_t room = batch.histograms.empty() ? piece_samples_ - samples_ : 1;
    storage::SampleBatchView part = batch.Slice(0, std::min(room, batch.size()));
    batch = batch.Slice(part.size(), batch.size() - part.size());
    if (!part.histograms.empty()) {
      histogram_ = part.histograms.front();
      // The encoder takes only valid ones.
      if (const absl::Status valid = NormalizeHistogram(histogram_); !valid.ok()) {
        NoteInvalid(1, Cat(FormatLabels(labels_).substr(0, 256), ": ", valid.message()));
        continue;
      }
      part.histograms = {&histogram_, 1};
    }
    framer_.Append(labels_, part);
    MR_TRY(Count(part.size()));
  }
  return absl::OkStatus();
}

absl::Status PieceFramer::Count(uint64_t samples) {
  samples_ += samples;
  const bool is_full = samples_ >= piece_samples_ || framer_.held_bytes() >= kPromPieceBytes;
  return is_full ? EmitPiece() : absl::OkStatus();
}

absl::Status PieceFramer::EmitPiece() {
  framer_.EndSeries();
  MR_TRY(emit_(framer_.frames(), std::exchange(samples_, 0)));
  framer_.ClearFrames();
  return absl::OkStatus();
}

void PieceFramer::NoteInvalid(size_t count, std::string_view cause) {
  if (invalid_ == 0) invalid_cause_ = cause;
  invalid_ += count;
}

}  // namespace millrace::formats
