#pragma once

// Retention drops whole blocks. A span that was made under a longer or larger retention may now be
// far too wide for that, so it is split first.

#include <optional>

#include "db/catalog/version.h"
#include "db/compaction/span_layout.h"

namespace millrace::db {

// Chooses the block to split. For one thread.
class SplitChooser {
 public:
  // `spare_bytes` is the disk's. The other arguments must outlive it.
  SplitChooser(const DbOptions& options, const Version& version, const SpanLayout& layout,
               uint64_t spare_bytes)
      : options_(options), version_(version), layout_(layout), spare_bytes_(spare_bytes) {}

  // One that an age of the retention has cut into, and that there is room to split.
  std::optional<size_t> HeldUpByAge() const;
  // One that the size limit would drop last, or cut into, if it drops all before `size_cutoff`. It
  // may not be usable.
  std::optional<size_t> AtSizeCutoff(Timestamp size_cutoff) const;
  // The parts may take a little more than the block, for which the disk has its reserve.
  bool HasRoomFor(size_t block) const {
    return version_.manifest.blocks[block].stats.bytes <= spare_bytes_;
  }

 private:
  bool IsTooWide(size_t block) const;

  const DbOptions& options_;
  const Version& version_;
  const SpanLayout& layout_;
  const uint64_t spare_bytes_;
};

}  // namespace millrace::db
