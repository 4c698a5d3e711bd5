#pragma once

#include <memory>
#include <string_view>

#include "base/testing/status_matchers.h"
#include "block/block.h"
#include "block/block_writer.h"
#include "io/testing/sim_file_system.h"
#include "storage/testing/model_store.h"

namespace millrace::block {

// One block on a simulated disk.
struct TestBlock {
  static constexpr const char* kPath = "a.block";

  absl::StatusOr<BlockStats> Write(const storage::ModelStore& model);
  void SetBytes(std::string_view bytes);
  std::shared_ptr<const storage::Queryable> Open(size_t cache_bytes = 16 << 20);
  absl::Status Verify();
  uint64_t BytesReadBy(std::string_view selector, TimeRange range);
  // The file's size without its pages of summaries.
  uint64_t BytesWithoutSummaries();

  io::SimFileSystem fs{/*seed=*/1};
};

void ExpectSameRead(const storage::Queryable& block, const storage::ModelStore& model,
                    const Selector& selector = {}, TimeRange range = {});

// Scrapes `first` to `end` - 1 of a target, each a few milliseconds late.
void AddScrapes(storage::ModelSeries& series, int64_t first, int64_t end, uint64_t target = 0);

// Reads every series through its summaries, as a query does. Returns the folded samples, and puts
// the number of hidden ones in `hidden`.
absl::StatusOr<storage::StoreContents> ReadFolded(const storage::Queryable& block,
                                                  const storage::Folding& folding,
                                                  uint64_t& hidden);

// A counter with a reset, a gauge with a stale marker, and a histogram, each minute of `hours`.
storage::ModelStore ModelWithSummaries(int64_t hours);

// Uses every part of the format but summaries.
storage::ModelStore ModelWithEverything();

// Returns the first error of reading all there is, and expects what does come back to be right.
absl::Status ReadAllOf(const storage::Queryable& block, const storage::ModelStore& model);

}  // namespace millrace::block
