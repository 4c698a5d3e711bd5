#pragma once

#include <utility>
#include <vector>

#include "block/page_queue.h"
#include "block/series_records.h"
#include "block/timeline_writer.h"

namespace millrace::block {

// Puts encoded chunks into the pages of the data stream, and their shared times into timelines.
class ChunkWriter {
 public:
  // `pages` must outlive the writer.
  explicit ChunkWriter(PageQueue& pages);

  // The size of the data stream so far.
  uint64_t size() const { return data_.size(); }
  const TimelineWriter& timelines() const { return timelines_; }

  // Takes the chunk's parts from `in`.
  void Write(const ChunkRecord& chunk, ByteReader& in);

  // Queues the last pages.
  void Finish();
  const PageTable& table() const { return data_.table(); }

 private:
  // Replaces the ids by addresses. False unless there are relatives, and all are in the open page.
  bool Locate(codec::Relatives& relatives) const;
  void EndPage();

  PageTableWriter data_;
  TimelineWriter timelines_;
  // The ids and addresses of the columns in the open page that others may refer to.
  std::vector<std::pair<uint64_t, uint64_t>> columns_;
  uint64_t extended_to_ = 0;  // The address up to which a full page goes on.
  size_t dense_bytes_ = 0;    // In the open page.

  ByteBuffer body_;
  ByteBuffer record_;
};

}  // namespace millrace::block
