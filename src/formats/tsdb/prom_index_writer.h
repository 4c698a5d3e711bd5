#pragma once

#include <span>

#include "formats/tsdb/prom_files.h"
#include "model/labels.h"

namespace millrace::formats {

// An index starts with its sorted symbols, which are known only after its last series. So series
// wait in a spill file, to which this appends one. They come in label order, each with a chunk.
void SpillPromSeries(LabelsView labels, std::span<const PromChunkRef> chunks, ByteBuffer& spill);

// Writes and syncs an index. It holds the distinct labels, four bytes a series, and postings of up
// to `postings_per_pass` entries; for more it reads the spill file again.
absl::Status WritePromIndex(io::FileSystem& fs, const std::string& spill_path,
                            const std::string& index_path, size_t postings_per_pass);

}  // namespace millrace::formats
