#pragma once

// Remembers the series of rows by their stored cells, for tables whose rows come in no order. A row
// then costs one lookup, and not one for each label and another for their codes.
//
// A row's *signature* has two words for each plain column, which hold a short text itself and a
// long one's code. Dictionary indices are packed side by side into lanes of 32 bits. Rows with one
// signature have the same labels, but one series may have several signatures.
//
// If all columns have dictionaries, and their indices have few combinations, the cache is *dense*:
// the indices are the digits of a place in an array, and nothing is hashed.

#include <array>
#include <span>
#include <string>
#include <vector>

#include "arrow/convert/table_layout.h"
#include "arrow/convert/value_table.h"
#include "arrow/ipc/array.h"

namespace millrace::arrow {

class RowCache {
 public:
  static constexpr size_t kRows = 128;  // It works on this many at a time.

  struct Column {
    const LabelColumn* layout;
    const ArrayView* array;
    ValueTable* values;  // Gets the long texts.
  };

  explicit RowCache(HashBits hash_bits) : hash_(hash_bits) {}

  static constexpr size_t kMaxDictionarySize = INT32_MAX;

  // Takes the columns of a batch, which must outlive the next calls. Forgets all rows if a
  // dictionary is not known to be the same as before. `series` is how many to expect.
  void Bind(std::span<const Column> columns, size_t series);
  // For the kRows rows from `first` on. Gives kNoSeries for a row that it does not know, and
  // returns how many such rows there are.
  size_t Find(size_t first, uint32_t* series);
  // Learns one row of the last Find(), counted from its `first`. Does nothing once it is full.
  void Add(size_t row, uint32_t series);
  // Learns the kRows rows from `first` on.
  void AddAll(size_t first, const uint32_t* series);

  size_t bytes() const {
    return slots_.size() * sizeof(Slot) + entries_.size() * sizeof(uint64_t) +
           dense_.size() * sizeof(uint32_t);
  }

 private:
  struct PackedColumn {
    Column column;
    uint64_t dictionary_version;
    size_t dictionary_size;
    size_t lane;
    int shift;
    uint32_t digits;  // If it is dense. A column with nulls has one more than its dictionary.
  };
  struct Slot {
    uint32_t hash;
    uint32_t item;  // The series if is_narrow(), and else the entry's number. kNoSeries if free.
  };

  // Whether a signature is one lane. Its hash then has the same 32 bits, mixed, and identifies it.
  bool is_narrow() const { return plain_.empty() && lanes_ == 1; }
  bool is_dense() const { return !dense_.empty(); }
  void Clear(size_t series, size_t rows);
  void SignDense(size_t first);
  void Sign(size_t first);
  void PackLane(size_t lane, size_t first, std::array<uint32_t, kRows>& out) const;
  void SignText(const Column& column, size_t first, uint64_t* words);
  template <bool kIsNarrow>
  Slot& SlotOf(size_t row);
  void Grow();

  KeyedHash hash_;
  std::vector<Column> plain_;
  std::vector<PackedColumn> packed_;
  size_t lanes_ = 0;
  size_t words_ = 0;                         // Of a signature. It is even.
  Buffer<uint64_t> signatures_;              // Of the last Find(), as are the hashes.
  std::array<uint32_t, kRows> hashes_ = {};  // Or the places, if it is dense.
  Buffer<uint32_t> dense_;  // The series at each place. The last is for bad indices, and has none.
  Buffer<Slot> slots_;
  Buffer<uint64_t> entries_;  // Signatures.
  Buffer<uint32_t> series_;   // For each entry.
  size_t size_ = 0;
  std::string scratch_;
};

}  // namespace millrace::arrow
