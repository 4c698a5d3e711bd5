#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "block/block_description.h"
#include "io/file_system.h"
#include "storage/read.h"

namespace millrace::block {

// Streams series into a new block. Its memory use grows with the index, not with the samples. For
// one thread at a time. After an error it cannot be used again, and the caller must remove the
// file.
class BlockWriter {
 public:
  // `fs` must outlive the writer.
  static absl::StatusOr<std::unique_ptr<BlockWriter>> Create(io::FileSystem& fs,
                                                             const std::string& path);

  virtual ~BlockWriter() = default;

  // Series come in increasing label order. One that gets no sample and no exemplar is left out.
  virtual absl::Status StartSeries(LabelsView labels) = 0;
  // Any number of batches of any size, each later than the one before.
  virtual absl::Status AddSamples(const storage::SampleBatchView& samples) = 0;
  // At most once a series, after its samples; sorted and distinct.
  virtual absl::Status AddExemplars(std::span<const Exemplar> exemplars) = 0;

  // Estimates its peak memory use, including Finish(), if no more is added.
  virtual size_t peak_bytes() const = 0;

  // Writes the index and syncs the file, but not its directory. `metadata` is sorted and distinct.
  // `origin` is stored as it is, for the block's owner to interpret.
  virtual absl::StatusOr<BlockStats> Finish(std::span<const MetricMetadata> metadata,
                                            std::string_view origin = {}) = 0;
};

}  // namespace millrace::block
