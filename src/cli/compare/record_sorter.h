#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "base/status.h"
#include "storage/transfer/spool.h"

namespace millrace::cli {

// Sorts records by their keys, in bounded memory. What does not fit goes to a nameless file in the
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
  // Sorted records, and the current one of them. In the spool, a run is a row of pieces, each of
  // which is its size and some whole records.
  struct Run {
    uint64_t next_piece = 0;
    uint64_t end = 0;
    ByteBuffer piece;
    std::string_view rest;  // Of `piece`.
    std::string_view key;
    std::string_view value;
  };

  // Makes a run of the records in `held_`. The last one stays in memory.
  absl::Status EndRun(bool is_last);
  absl::Status ReadPiece(Run& run) const;
  // Puts the next record of a run on the heap, if it has one.
  absl::Status Advance(size_t number);
  bool IsLater(size_t a, size_t b) const;

  size_t memory_bytes_;
  ByteBuffer held_;
  std::vector<size_t> starts_;  // Of the records in `held_`.
  std::unique_ptr<storage::Spool> spool_ = std::make_unique<storage::Spool>("");
  std::vector<Run> runs_;
  std::vector<size_t> heap_;  // Of the runs that have a current record.
};

}  // namespace millrace::cli
