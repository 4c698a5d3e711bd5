#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "formats/csv/csv_header.h"

namespace millrace::formats {

struct CsvRow {
  CsvCells cells;
  uint64_t line = 0;          // Where it starts.
  bool is_malformed = false;  // Text followed a closing quote.
};

// Copies of rows that must wait for later ones.
class CsvRows {
 public:
  void Add(const CsvRow& row) {
    for (const std::string_view cell : row.cells) {
      text_.append(cell);
      cell_ends_.push_back(text_.size());
    }
    rows_.push_back({cell_ends_.size(), row.line, row.is_malformed});
  }
  void Clear() {
    text_.clear();
    cell_ends_.clear();
    rows_.clear();
  }

  size_t size() const { return rows_.size(); }
  // About the size of their lines.
  size_t bytes() const { return text_.size() + cell_ends_.size(); }
  // The list of cells is valid until the next call, and their text until the next change.
  CsvRow Get(size_t index) {
    cells_.clear();
    for (size_t i = index == 0 ? 0 : rows_[index - 1].end; i < rows_[index].end; ++i) {
      const size_t start = i == 0 ? 0 : cell_ends_[i - 1];
      cells_.push_back(text_.view().substr(start, cell_ends_[i] - start));
    }
    return {cells_, rows_[index].line, rows_[index].is_malformed};
  }

 private:
  struct Entry {
    size_t end;  // In `cell_ends_`.
    uint64_t line;
    bool is_malformed;
  };

  ByteBuffer text_;
  Buffer<uint32_t> cell_ends_;
  Buffer<Entry> rows_;
  std::vector<std::string_view> cells_;
};

}  // namespace millrace::formats
