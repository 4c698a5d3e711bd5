#include "storage/series_join.h"

#include <algorithm>
#include <limits>

namespace millrace::storage {
namespace {

// A position in one series set.
struct LabelWalk {
  std::unique_ptr<SeriesIterator> iter;
  size_t list = 0;
  size_t next = 0;
  size_t size = 0;
  LabelsView labels;
  LabelWalk* twin = nullptr;  // Another walk that stands at the same labels.
};

// A heap of walks, ordered by their labels. The sets mostly hold the same series, so walks with
// equal labels are chained into one heap entry. A step then costs one comparison per walk.
class WalkQueue {
 public:
  bool empty() const { return heap_.empty(); }

  // Moves each of `walks` to its next series, and queues those that have one.
  absl::Status Advance(std::span<LabelWalk* const> walks) {
    LabelWalk* chain = nullptr;
    for (LabelWalk* walk : walks) {
      if (walk->next == walk->size) continue;
      MR_TRY(walk->iter->Seek(walk->next++));
      walk->labels = walk->iter->labels();
      if (chain != nullptr && !std::ranges::equal(chain->labels, walk->labels)) {
        Push(std::exchange(chain, nullptr));
      }
      walk->twin = std::exchange(chain, walk);
    }
    if (chain != nullptr) Push(chain);
    return absl::OkStatus();
  }

  // Replaces `out` with all walks that stand at the lowest labels.
  void PopLowest(std::vector<LabelWalk*>& out) {
    out.clear();
    do {
      std::ranges::pop_heap(heap_, IsAfter);
      for (LabelWalk* walk = heap_.back(); walk != nullptr; walk = walk->twin) out.push_back(walk);
      heap_.pop_back();
    } while (!heap_.empty() && std::ranges::equal(heap_.front()->labels, out.front()->labels));
  }

 private:
  static bool IsAfter(const LabelWalk* a, const LabelWalk* b) {
    return std::is_gt(CompareLabels(a->labels, b->labels));
  }
  void Push(LabelWalk* chain) {
    heap_.push_back(chain);
    std::ranges::push_heap(heap_, IsAfter);
  }

  std::vector<LabelWalk*> heap_;
};

}  // namespace

absl::StatusOr<SeriesJoin> SeriesJoin::Build(std::span<const SeriesSet* const> lists,
                                             const ReadContext& context) {
  SeriesJoin join(lists.size(), context.memory);
  std::vector<LabelWalk> walks(lists.size());
  std::vector<LabelWalk*> lowest;
  for (size_t i = 0; i < lists.size(); ++i) {
    MR_CHECK(lists[i]->size() <= std::numeric_limits<uint32_t>::max());
    walks[i] = {.iter = lists[i]->NewIterator(), .list = i, .size = lists[i]->size()};
    if (walks[i].size > 0) lowest.push_back(&walks[i]);
  }

  WalkQueue queue;
  while (!queue.empty() || lowest.size() > 1) {
    MR_TRY(queue.Advance(lowest));
    if (queue.empty()) return join;
    queue.PopLowest(lowest);
    MR_TRY(join.AddSeries(context));
    for (const LabelWalk* walk : lowest) join.AddInput(walk->list);
  }
  // With one set left, there is nothing to compare its labels with.
  for (LabelWalk* last : lowest) {
    for (; last->next < last->size; ++last->next) {
      MR_TRY(join.AddSeries(context));
      join.AddInput(last->list);
    }
  }
  return join;
}

absl::Status SeriesJoin::AddSeries(const ReadContext& context) {
  if (size_++ % kSeriesPerCell != 0) return absl::OkStatus();
  MR_TRY(context.Check());
  const size_t start = cells_.size();
  if (start + lists_ > cells_.capacity()) {
    const size_t grown = cells_.capacity() + cells_.capacity() / 2 + 16 * lists_;
    MR_TRY(reservation_.Grow((grown - cells_.capacity()) * sizeof(Cell)));
    cells_.reserve(grown);
  }
  cells_.resize(start + lists_, Cell{});
  for (size_t list = 0; start > 0 && list < lists_; ++list) {
    const Cell above = cells_[start - lists_ + list];
    cells_[start + list].before = above.before + std::popcount(above.present);
  }
  return absl::OkStatus();
}

void SeriesJoin::AddInput(size_t list) {
  cells_[cells_.size() - lists_ + list].present |= uint32_t{1} << ((size_ - 1) % kSeriesPerCell);
}

}  // namespace millrace::storage
