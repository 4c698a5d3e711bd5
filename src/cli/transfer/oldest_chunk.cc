#include "cli/transfer/oldest_chunk.h"

#include "formats/chunks/prom_frames.h"
#include "remote/read/chunk_framer.h"

namespace millrace::cli {

void OldestChunk::Consider(std::string_view frames) {
  StringSource in(frames);
  const auto keep_if_older = [this](const formats::FramedChunk& framed) {
    if (framed.chunk.range.min >= time_) return absl::OkStatus();
    time_ = framed.chunk.range.min;
    remote::ChunkFramer framer(0, formats::kPromFrameBytes, remote::ChunkStarts::kKept);
    framer.AppendChunk(framed.labels, framed.chunk);
    framer.EndSeries();
    frame_ = framer.frames();
    return absl::OkStatus();
  };
  formats::ReadPromChunks(in, keep_if_older).IgnoreError();  // The server reports a broken frame.
}

}  // namespace millrace::cli
