#pragma once

#include <cstdint>
#include <vector>

#include "storage/write.h"

namespace millrace::storage {

// Builds a WriteBatch from labels that are already parsed, and owns a copy of them.
class BatchBuilder final : private LabelSource {
 public:
  BatchBuilder() { Clear(); }
  BatchBuilder(const BatchBuilder&) = delete;
  BatchBuilder& operator=(const BatchBuilder&) = delete;

  // Returns the series number for batch().rows. The labels need not be canonical or valid.
  uint32_t AddSeries(LabelsView labels);

  WriteBatch& batch() { return batch_; }
  void Clear();

 private:
  absl::Status ReadLabels(uint32_t series_number, std::vector<LabelView>& out) const override;

  WriteBatch batch_;
  ByteBuffer packed_;
  std::vector<size_t> offsets_;
};

}  // namespace millrace::storage
