#pragma once

#include <string>

#include "formats/chunks/prom_frames.h"
#include "formats/chunks/relabeling.h"
#include "remote/read/chunk_framer.h"
#include "remote/read/read_handler.h"

namespace millrace::formats {

// Turns another store's samples into bodies of the "chunks" format, and leaves out those that are
// not in a range. A chunk goes out as it came, unless it reaches past that range.
class PieceFramer {
 public:
  // The limit on a decompressed reply of the samples type, the only type that is held in memory.
  static constexpr size_t kMaxSamplesReplyBytes = 128 << 20;

  // `frames` hold at least one sample. An error ends the reading with that error.
  using Emit = absl::FunctionRef<absl::Status(std::string_view frames, uint64_t samples)>;

  // A piece is one request body. It ends once it has `piece_samples` samples or a few megabytes.
  // `joins`, if given, checks each series first. It and what `emit` refers to must outlive the
  // framer.
  PieceFramer(const Relabeling& relabeling, TimeRange range, uint64_t piece_samples, Emit emit,
              JoinCheck* joins = nullptr)
      : relabeler_(relabeling),
        joins_(joins),
        range_(range),
        piece_samples_(piece_samples),
        emit_(emit) {}

  // Reads the body of a remote-read reply to its end, and finishes.
  absl::Status Read(ByteSource& reply, remote::ReadForm form);
  // The same for an export of VictoriaMetrics. See ReadVictoriaExport() for the result.
  absl::StatusOr<uint64_t> ReadVictoriaReply(ByteSource& reply);
  // The same for its native export. See ReadVictoriaNativeExport() for the errors.
  absl::StatusOr<uint64_t> ReadVictoriaNativeReply(ByteSource& reply);

  // For any other source. The arguments are those of VisitFramedSamples, and times increase within
  // an entry.
  absl::Status Add(uint64_t entry, LabelsView labels, const storage::SampleBatchView& batch);
  // Emits the last piece.
  absl::Status Finish() { return samples_ == 0 ? absl::OkStatus() : EmitPiece(); }

  // The samples that were left out because they are not valid, and the first one's cause.
  uint64_t invalid() const { return invalid_; }
  const std::string& invalid_cause() const { return invalid_cause_; }

 private:
  absl::Status Enter(uint64_t entry, LabelsView labels);
  absl::Status AddChunk(const FramedChunk& framed);
  absl::Status AddSamples(storage::SampleBatchView batch);
  absl::Status Count(uint64_t samples);
  absl::Status EmitPiece();
  void NoteInvalid(size_t count, std::string_view cause);

  Relabeler relabeler_;
  JoinCheck* const joins_;
  const TimeRange range_;
  const uint64_t piece_samples_;
  const Emit emit_;
  remote::ChunkFramer framer_{0, kPromFrameBytes, remote::ChunkStarts::kKept};
  codec::PromChunkDecoder decoder_;
  uint64_t entry_ = 0;
  std::vector<LabelView> labels_;
  Histogram histogram_;
  uint64_t samples_ = 0;  // In the current piece.
  uint64_t invalid_ = 0;
  std::string invalid_cause_;
};

}  // namespace millrace::formats
