#pragma once

#include <string_view>

#include "storage/read.h"

namespace millrace::storage {

// A whole chunk of floats, as a block holds it.
struct StoredFloats {
  // Whether `batch` is this chunk, and not just a part or a copy of it.
  bool Is(const SampleBatchView& batch) const {
    return !values.empty() && values.data() == batch.values.data() && values.size() == batch.size();
  }

  std::span<const FloatBits> values;
  std::string_view column;  // Empty unless another block may hold the same bytes.
};

// An iterator whose batches may be whole chunks. A compaction need not encode those again.
class StoredFloatsIterator : public SeriesIterator {
 public:
  // The chunk that the batch of the last Next() may be. Valid as long as that batch.
  virtual StoredFloats LastStoredFloats() = 0;
};

}  // namespace millrace::storage
