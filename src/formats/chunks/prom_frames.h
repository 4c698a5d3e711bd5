#pragma once

// The "chunks" format of import and export: the frames of a streamed remote read, in any of
// Prometheus's six encodings. A block's chunks travel in it as they are stored.

#include <absl/functional/function_ref.h>

#include "codec/prometheus/decoder.h"
#include "storage/transfer/export.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

inline constexpr std::string_view kPromFramesType =
    "application/x-streamed-protobuf; proto=prometheus.ChunkedReadResponse";

// Writers split a series at about this size, and readers join it again.
inline constexpr size_t kPromFrameBytes = 1 << 20;
// A command sends about this much in one request, which is called a piece.
inline constexpr size_t kPromPieceBytes = 4 << 20;

inline storage::SampleBatchView AsBatch(const codec::PromSamplesView& samples) {
  return {samples.times, samples.values, samples.histograms, samples.start_times};
}

// One chunk of a stream. The views are valid during the visit.
struct FramedChunk {
  uint64_t frame;  // Counted from one. So is `entry`, the series entry.
  uint64_t entry;
  LabelsView labels;
  codec::PromChunkView chunk;  // Its range is as the stream claims, and is not verified.
};

// Reads `in` to its end, and decodes no chunk. Returns InvalidArgument for a broken frame.
absl::Status ReadPromChunks(ByteSource& in,
                            absl::FunctionRef<absl::Status(const FramedChunk&)> visit,
                            MemoryBudget* memory = nullptr);
// Returns InvalidArgument for a broken chunk, or the error of `visit`.
absl::Status DecodeFramedChunk(
    const FramedChunk& framed, codec::PromChunkDecoder& decoder,
    absl::FunctionRef<absl::Status(const storage::SampleBatchView&)> visit);

// Counts the series entries of a stream from one. The views are valid during the call.
using VisitFramedSamples = absl::FunctionRef<absl::Status(uint64_t entry, LabelsView labels,
                                                          const storage::SampleBatchView&)>;

// Decodes `in` to its end. Returns InvalidArgument for a broken frame or chunk.
absl::Status ReadPromFrames(ByteSource& in, VisitFramedSamples visit,
                            MemoryBudget* memory = nullptr);

absl::Status ImportPromFrames(ByteSource& in, const storage::ImportOptions& options,
                              storage::Importer& importer);

// Keeps start timestamps. The format has no place for exemplars or metadata.
absl::Status ExportPromFrames(const storage::ExportJob& job, ByteSink& out);

}  // namespace millrace::formats
