#include "db/read/block_selection.h"

#include <algorithm>

#include "block/prefetch.h"
#include "db/cache/remote_block.h"

namespace millrace::db {
namespace {

// Calls work(i) at once for each of `blocks` whose index is remote.
absl::Status ForEachRemoteIndex(const Version& version, std::span<const size_t> blocks,
                                absl::FunctionRef<absl::Status(size_t)> work) {
  std::vector<size_t> remote;
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (version.files[blocks[i]]->queryable().IsIndexRemote()) remote.push_back(i);
  }
  if (remote.empty()) return absl::OkStatus();
  return block::TryEachAtOnce(version.files.front()->remote()->workers(), remote.size(),
                              [&](size_t i) { return work(remote[i]); });
}

}  // namespace

std::vector<size_t> BlocksIn(const Version& version, TimeRange range) {
  std::vector<size_t> blocks;
  for (size_t i = 0; i < version.files.size(); ++i) {
    if (version.manifest.blocks[i].stats.range.Overlaps(range)) blocks.push_back(i);
  }
  return blocks;
}

absl::StatusOr<std::vector<storage::MergeInput>> SelectBlocks(
    const Version& version, std::span<const size_t> blocks, std::span<const Matcher> selector,
    TimeRange range, const storage::ReadContext& context, const storage::SeriesLimit& limit) {
  const bool has_remote =
      std::ranges::any_of(blocks, [&](size_t i) { return !version.files[i]->is_local(); });
  const auto group = has_remote ? std::make_shared<block::PrefetchGroup>() : nullptr;
  std::vector<storage::MergeInput> inputs(blocks.size());
  const auto select = [&](size_t i) {
    MR_ASSIGN(inputs[i], version.SelectBlock(blocks[i], selector, range, context, limit, group));
    return absl::OkStatus();
  };
  if (has_remote) MR_TRY(ForEachRemoteIndex(version, blocks, select));
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (inputs[i].series == nullptr) MR_TRY(select(i));
    if (inputs[i].series->size() == 0) inputs[i].series.reset();
  }
  std::erase_if(inputs, [](const storage::MergeInput& input) { return input.series == nullptr; });
  return inputs;
}

absl::Status FetchIndexes(const Version& version, TimeRange range,
                          const storage::ReadContext& context) {
  if (version.files.empty() || version.files.front()->remote() == nullptr) return absl::OkStatus();
  const std::vector<size_t> blocks = BlocksIn(version, range);
  return ForEachRemoteIndex(version, blocks, [&](size_t i) {
    return version.files[blocks[i]]->queryable().FetchIndex(context);
  });
}

}  // namespace millrace::db
