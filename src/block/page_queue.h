#pragma once

// Pages get their order in the file when they are queued, and are compressed later, by any thread.
// So the file is the same however that work is shared.

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include <absl/functional/function_ref.h>

#include "block/page.h"

namespace millrace::block {

// Calls work(0) to work(count - 1), on any threads, and returns when all have finished.
using RunTasks = absl::FunctionRef<void(size_t count, absl::FunctionRef<void(size_t)> work)>;

inline void RunTasksHere(size_t count, absl::FunctionRef<void(size_t)> work) {
  for (size_t i = 0; i < count; ++i) work(i);
}

class QueuedPage {
 public:
  QueuedPage(ByteBuffer contents, Packing packing)
      : contents_(std::move(contents)), packing_(packing) {}

  // Thread-safe. Only the first call works, and any other waits for it.
  void Pack();

 private:
  friend class PageQueue;

  ByteBuffer contents_;
  const Packing packing_;
  std::once_flag once_;
  std::atomic<bool> is_packed_ = false;
  absl::StatusOr<PackedPage> packed_;
};
using QueuedPages = std::vector<std::shared_ptr<QueuedPage>>;

// For one thread at a time.
class PageQueue {
 public:
  // `file` must outlive the queue.
  explicit PageQueue(PageWriter& file) : file_(file) {}

  // The page is that of the table's last entry, whose `ref` is set when it is written.
  void Add(ByteBuffer contents, Packing packing, PageTable& table);
  // Appends the pages since the last call, for the caller to pack. Nothing is lost if it does not.
  void HandOut(QueuedPages& out);

  // Writes pages up to the first that is not packed. While too many wait, it packs that one too.
  absl::Status WritePacked();
  absl::Status WriteAll(RunTasks run);

  // Before compression.
  size_t waiting_bytes() const { return waiting_bytes_; }

 private:
  struct Waiting {
    std::shared_ptr<QueuedPage> page;
    size_t bytes;
    PageTable* table;
    size_t entry;
  };

  PageWriter& file_;
  std::deque<Waiting> waiting_;
  size_t waiting_bytes_ = 0;
  size_t not_handed_out_ = 0;  // The last ones.
};

// Splits a stream of records into pages, only between records, and builds their PageTable.
class PageTableWriter {
 public:
  // The writer must stay where it is until `pages` has written all.
  PageTableWriter(PageQueue& pages, size_t page_bytes) : pages_(pages), page_bytes_(page_bytes) {}

  // The bytes so far, which is also the address of the next record.
  uint64_t size() const { return written_ + pending_.size(); }
  // A page's entry takes the `range` of its first record.
  void Append(std::string_view record, TimeRange range = {0, 0});
  // The bytes of the open page.
  size_t pending_bytes() const { return pending_.size(); }
  // Queues the open page, unless it is empty.
  void EndPage(bool is_noise = false);
  // Complete once the last page has been ended, and the queue has written it.
  const PageTable& table() const { return table_; }

 private:
  PageQueue& pages_;
  const size_t page_bytes_;
  PageTable table_;
  ByteBuffer pending_;
  TimeRange first_range_;
  uint64_t written_ = 0;
};

}  // namespace millrace::block
