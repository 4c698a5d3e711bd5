#pragma once

#include <span>

#include "formats/tsdb/prom_files.h"
#include "model/labels.h"

namespace millrace::formats {

// An index starts with its sorted symbols, which are known only after the last series. So series
// are first written to a spill file, and this appends one. They must come in label order, each with
// at least one chunk.
void SpillPromSeries(LabelsView labels, std::span<const PromChunkRef> chunks, ByteBuffer& spill);

// Writes and syncs an index. It keeps in memory the distinct labels, four bytes per series, and up
// to `postings_per_pass` postings. For more postings it reads the spill file again.
absl::Status WritePromIndex(io::FileSystem& fs, const std::string& spill_path,
                            const std::string& index_path, size_t postings_per_pass);

}  // namespace millrace::formats
