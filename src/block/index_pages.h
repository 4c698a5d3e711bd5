#pragma once

// The pages of a block's index, in decoded form. Each Parse() returns false for malformed bytes.
//
// A label is a name with a value. Labels are numbered in sorted order, and so are series. The
// directory, which is the last page of the file, lists the label names and the pages of the index.
// A read of {job="api"} goes through these:
//
//   directory     "job" has labels 40 to 42
//   label page    label 41 is "api"; its first series is 7, and the rest are in the postings
//   postings      series 8, 9 and 310
//   series page   series 7: its label numbers, its time range, and the addresses of its chunks
//   data pages    the chunks, which may refer to a timeline for their timestamps
//   summaries     instead of those, for a long range: see summary/summary.h
//
// Each page is loaded on its own, so a query reads only the parts of the index that it needs.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "block/page.h"
#include "block/summary/summary.h"

namespace millrace::block {

// The labels `begin` to `end` - 1 have this name.
struct LabelName {
  std::string name;
  uint32_t begin = 0;
  uint32_t end = 0;
};

// The last page, from which all others are found.
struct BlockDirectory {
  void Put(ByteBuffer& out) const;
  bool Parse(std::string_view page, uint32_t version);
  size_t memory_bytes() const;

  uint32_t label_count() const { return names.empty() ? 0 : names.back().end; }

  std::vector<LabelName> names;  // Sorted.
  PageTable labels;
  PageTable series;
  PageTable postings;
  PageTable timelines;
  PageRef metadata;  // Of size 0 if there is none.

  // From version 2 on.
  uint64_t samples = 0;
  uint64_t summary_bytes = 0;  // Of all pages of summaries. If 0, series pages do not list them.
  std::string origin;
};

// The series that have one label: the first, and the bytes of the postings that list the others.
struct PostingsRef {
  uint32_t first_series;
  uint32_t size;
  uint64_t offset;
};

struct LabelPage {
  struct Label {
    uint32_t name;  // An index into the directory's names.
    uint32_t value_offset;
    uint32_t value_size;
  };

  bool Parse(std::string_view page, const PageEntry& entry, const BlockDirectory& directory);
  size_t memory_bytes() const;

  std::string_view value(size_t i) const {
    return {text.data() + labels[i].value_offset, labels[i].value_size};
  }

  std::vector<Label> labels;
  std::vector<PostingsRef> postings;
  ByteBuffer text;
};

struct SeriesPage {
  // In the data stream a series has its chunks of samples, and then those of exemplars.
  struct Series {
    TimeRange range;
    uint64_t samples_begin;
    uint64_t exemplars_begin;
    uint64_t end;
  };
  // One level of summaries.
  struct Summaries {
    bool Has(size_t i) const { return !starts.empty() && starts[i] < starts[i + 1]; }

    std::vector<uint64_t> starts;  // Each series' address, and then the end. Empty if none has any.
    PageTable pages;
  };

  bool Parse(std::string_view page, const PageEntry& entry, const BlockDirectory& directory);
  size_t memory_bytes() const;

  std::span<const uint32_t> labels_of(size_t i) const {
    return {labels.data() + label_starts[i], labels.data() + label_starts[i + 1]};
  }

  std::vector<Series> series;
  Buffer<uint32_t> labels;
  std::vector<uint32_t> label_starts;
  PageTable data;  // The pages of the data stream that these series touch.
  std::array<Summaries, kSummaryLevels.size()> summaries;
};

// Writes a series' label numbers, each as the difference from the same position in the previous
// row.
void PutLabelRow(std::span<const uint32_t> row, std::span<const uint32_t> before, ByteBuffer& out);
// `row` must hold the previous row, and is replaced with the next.
void ReadLabelRow(ByteReader& in, Buffer<uint32_t>& row);

}  // namespace millrace::block
