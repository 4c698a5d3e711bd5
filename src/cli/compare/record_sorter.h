#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "base/status.h"

namespace millrace::cli {

// Sorts records by their keys, in bounded memory. What does not fit goes to nameless files in the
// system's temporary directory. Records with one key stay in the order in which they were added.
class RecordSorter {
 public:
  explicit RecordSorter(size_t memory_bytes) : memory_bytes_(memory_bytes) {}

  absl::Status Add(std::string_view key, std::string_view value);
  // Ends the adding, and moves to the first record.
  absl::Status Sort();

  bool done() const { return heap_.empty(); }
  // Valid until Next().
  std::string_view key() const { return runs_[heap_.front()].key; }
  std::string_view value() const { return runs_[heap_.front()].value; }
  absl::Status Next();

 private:
  // Sorted records, and the current one of them.
  struct Run {
    std::unique_ptr<FILE, int (*)(FILE*)> file{nullptr, std::fclose};  // Null: those in memory.
    size_t left = 0;
    std::string key;
    std::string value;
  };

  void SortHeld();
  absl::Status Spill();
  // Puts the next record of a run on the heap, if it has one.
  absl::Status Advance(size_t number);
  bool IsLater(size_t a, size_t b) const;

  size_t memory_bytes_;
  ByteBuffer held_;
  std::vector<size_t> starts_;  // Of the records in `held_`.
  std::vector<Run> runs_;
  std::vector<size_t> heap_;  // Of the runs that have a current record.
};

}  // namespace millrace::cli
