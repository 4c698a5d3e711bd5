#include "model/label_hash.h"

#include <xxhash.h>

#include "model/serialization.h"

namespace millrace::inline model {

uint64_t HashLabels(LabelsView labels) {
  thread_local ByteBuffer packed;
  packed.clear();
  PackLabels(labels, packed);
  return XXH3_64bits(packed.data(), packed.size());
}

}  // namespace millrace::inline model
