#pragma once

// Builds record batches for the Arrow C data interface, without any of the code under test.

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include <millrace/arrow_c.h>

namespace millrace::arrow {

struct CColumn {
  std::string name;
  std::string format;
  int64_t length = 0;
  int64_t null_count = 0;
  std::vector<std::string> buffers;
  std::vector<CColumn> dictionary;  // One column, or none.
  int64_t offset = 0;

  // Hides the first `rows` rows.
  CColumn Skipping(int64_t rows) &&;
};

using IntegerCells = std::vector<std::optional<int64_t>>;
using TextCells = std::vector<std::optional<std::string>>;

// Takes the low `width` bytes of each cell. A null's bytes are all ones.
CColumn FixedColumn(std::string name, std::string format, size_t width, const IntegerCells& cells);
// `format` is u, U or vu.
CColumn TextColumn(std::string name, std::string format, const TextCells& cells);
// `index_format` is one of cCsSiIlL.
CColumn DictionaryColumn(std::string name, char index_format, const IntegerCells& indices,
                         CColumn values);

// Owns a batch, which starts at row `offset` of its columns.
class CBatch {
 public:
  explicit CBatch(std::vector<CColumn> columns, int64_t offset = 0);
  CBatch(const CBatch&) = delete;

  const ArrowSchema& schema() const { return nodes_.front().schema; }
  const ArrowArray& array() const { return nodes_.front().array; }

 private:
  struct Node {
    ArrowSchema schema;
    ArrowArray array;
    std::vector<const void*> buffers;
  };

  Node& Add(const CColumn& column);

  std::vector<CColumn> columns_;
  CColumn root_;
  std::deque<Node> nodes_;
  std::vector<ArrowSchema*> schemas_;
  std::vector<ArrowArray*> arrays_;
};

}  // namespace millrace::arrow
