#include "db/version.h"

#include <algorithm>

#include "base/log.h"
#include "io/files.h"

namespace millrace {
namespace {

// Keeps a retired block's file on the disk while it is read.
class PinnedList final : public SeriesList {
 public:
  PinnedList(std::shared_ptr<BlockFile> file, std::unique_ptr<SeriesList> list)
      : file_(std::move(file)), list_(std::move(list)) {}

  size_t size() const override { return list_->size(); }
  std::unique_ptr<SeriesCursor> NewCursor() const override { return list_->NewCursor(); }
  bool MayHaveLabel(std::string_view name) const override { return list_->MayHaveLabel(name); }

 private:
  const std::shared_ptr<BlockFile> file_;
  const std::unique_ptr<SeriesList> list_;
};

}  // namespace

BlockFile::~BlockFile() {
  if (!retired_) return;
  if (const absl::Status removed = RemoveIfPresent(fs_, path_); !removed.ok()) {
    Log(LogLevel::kWarn, "an old block stays until the next start", {{"err", removed}});
  }
}

Deletions Version::TombstonesOf(size_t block) const {
  Deletions deletions;
  for (const Tombstone& tombstone : manifest.tombstones) {
    if (manifest.blocks[block].Needs(tombstone)) deletions.push_back(tombstone.deletion);
  }
  return deletions;
}

Deletions Version::TombstonesOf(const HeadEntry& head) const {
  Deletions deletions;
  for (const Tombstone& tombstone : manifest.tombstones) {
    if (tombstone.through >= head.generation) deletions.push_back(tombstone.deletion);
  }
  return deletions;
}

absl::StatusOr<MergeInput> Version::SelectBlock(size_t block, std::span<const Matcher> selector,
                                                TimeRange range, const ReadContext& context) const {
  const BlockEntry& entry = manifest.blocks[block];
  MR_ASSIGN(std::unique_ptr<SeriesList> series,
            files[block]->source().Select(selector, range, context));
  return MergeInput{std::make_unique<PinnedList>(files[block], std::move(series)),
                    entry.summary.range.Intersect(range), TombstonesOf(block)};
}

absl::StatusOr<MergeInput> Version::SelectHead(size_t head, std::span<const Matcher> selector,
                                               TimeRange range, const ReadContext& context) const {
  const HeadEntry& entry = heads[head];
  // The head may grow during the read, and the merge relies on the range.
  MergeInput input = {.range = entry.head->store().range().Intersect(range)};
  MR_ASSIGN(input.series, entry.head->Select(selector, input.range, context));
  input.deletions = TombstonesOf(entry);
  std::erase_if(input.deletions,
                [&](const auto& deletion) { return !deletion->range.Overlaps(input.range); });
  return input;
}

absl::StatusOr<std::unique_ptr<SeriesList>> Version::Select(std::span<const Matcher> selector,
                                                            TimeRange range,
                                                            const Deletions& expired,
                                                            const ReadContext& context) const {
  std::vector<MergeInput> inputs;
  const auto add = [&](absl::StatusOr<MergeInput> input) {
    if (!input.ok() || input->series->size() == 0) return input.status();
    for (const auto& deletion : expired) {
      if (deletion->range.Overlaps(input->range)) input->deletions.push_back(deletion);
    }
    inputs.push_back(*std::move(input));
    return absl::OkStatus();
  };
  for (size_t i = 0; i < files.size(); ++i) {
    if (manifest.blocks[i].summary.range.Overlaps(range))
      MR_TRY(add(SelectBlock(i, selector, range, context)));
  }
  for (size_t i = 0; i < heads.size(); ++i) {
    if (heads[i].head->store().range().Overlaps(range))
      MR_TRY(add(SelectHead(i, selector, range, context)));
  }
  return Merge(std::move(inputs), ResetHints::kDerived, context);
}

absl::StatusOr<std::vector<MetricMetadata>> UniteMetadata(std::span<const Source* const> sources) {
  std::vector<MetricMetadata> all;
  for (const Source* source : sources) {
    MR_ASSIGN(const std::vector<MetricMetadata> more, source->ReadMetadata());
    std::vector<MetricMetadata> united;
    std::ranges::set_union(all, more, std::back_inserter(united));
    all = std::move(united);
  }
  return all;
}

Timestamp Version::newest_sample() const {
  Timestamp newest = manifest.newest_sample;
  for (const HeadEntry& entry : heads)
    newest = std::max(newest, entry.head->store().newest_sample());
  return newest;
}

uint64_t Version::block_bytes() const {
  uint64_t bytes = 0;
  for (const BlockEntry& block : manifest.blocks) bytes += block.summary.bytes;
  return bytes;
}

}  // namespace millrace
