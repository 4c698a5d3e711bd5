#pragma once

// A column of floats may be stored as its difference from earlier columns of the same page. That
// suits the buckets of a histogram, a total and its parts, and one figure under two names:
//
//   le="1"     40  52  52  71   stored alone
//   le="2"     41  53  53  73   the column above, plus 1 and the steps 0 0 1
//
// An earlier column can also just tell at which samples this one changes. A column is only ever
// related to others whose bytes lie before it, so a read needs no further page.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "model/value.h"

namespace millrace::codec {

inline constexpr size_t kMaxRelatives = 3;

enum class RelativeUse : uint8_t { kNone = 0, kAdd = 1, kSubtract = 2, kChanges = 3 };

struct Relative {
  RelativeUse use = RelativeUse::kNone;
  // From a RelatedEncoder, the column's id. For PutRelatives(), the bytes from its start to that of
  // the related column.
  uint64_t column = 0;
};
// Those in use come first.
using Relatives = std::array<Relative, kMaxRelatives>;

bool IsRelatedColumn(std::string_view bytes);

// Writes the start of a related column. The bytes from RelatedEncoder::Put() complete it.
void PutRelatives(const Relatives& relatives, ByteBuffer& out);

// Remembers the last few columns, and finds the relatives of a new one among them. The search
// compares sketches, so only a column that is likely to gain is encoded a second time.
class RelatedEncoder {
 public:
  // A column that takes fewer bytes alone is of no use to others, and has little to gain.
  static constexpr size_t kMinColumnBytes = 16;

  struct Column {
    uint64_t id;
    uint64_t family;  // Columns can be related if this is equal: a hash of their times.
    std::span<const FloatBits> values;
    size_t bytes_alone;  // At least kMinColumnBytes.
  };

  // Appends the column without its start, if relatives make it smaller, and else returns none.
  Relatives Put(const Column& column, ByteBuffer& out);
  void Forget() { remembered_ = 0; }

  size_t memory_bytes() const;

 private:
  // How much a column changes in each of so many stretches, less the median of that. The coarse
  // sketch finds candidates, and the fine one decides between them.
  using Sketch = std::array<float, 32>;
  using FineSketch = std::array<float, 128>;
  // Which of its first steps are changes.
  using Changes = std::array<uint64_t, 4>;

  struct Remembered {
    uint64_t id = 0;
    uint64_t family = 0;
    uint64_t position = 0;  // The bytes of all columns before it.
    size_t reads = 1;       // The columns that are decoded to read it, itself included.
    bool is_sketched = false;
    Sketch sketch = {};
    FineSketch fine = {};
    Changes changes = {};
    Buffer<FloatBits> values;
  };
  struct Choice {
    void Add(RelativeUse use, const Remembered& column);

    Relatives relatives;
    std::array<std::span<const FloatBits>, kMaxRelatives> values;
    size_t count = 0;
    size_t reads = 1;
  };

  // A column to add or to subtract, and roughly the bits that are then left.
  struct Term {
    int cost;
    float sign = 0;
    const Remembered* column = nullptr;
  };

  Relatives Relate(const Column& column, ByteBuffer& out);
  static void MakeSketch(Remembered& column);
  void FindFamily(const Remembered& own);
  // The best first. `reads` are those of the terms so far.
  std::array<Term, 3> FindCandidates(const Sketch& rest, float scale, size_t reads) const;
  void ChooseTerms(const Remembered& own, double scale, Choice& choice) const;
  void ChooseChanges(const Remembered& own, Choice& choice) const;

  std::vector<Remembered> ring_;
  size_t remembered_ = 0;
  uint64_t position_ = 0;
  std::vector<Remembered*> family_;  // Nearest first.
};

// Reads float columns, related or not. It keeps the last few that others were related to, so that a
// pass over neighbouring series decodes each only about once.
class RelatedDecoder {
 public:
  // Bytes that hold the column and its relatives. Pages with the same `id` have the same bytes.
  struct Page {
    uint64_t id = 0;
    std::string_view bytes;
  };

  // As ReadFirstFloats(). `in` reads a part of `page`.
  void Read(Page page, ByteReader& in, size_t wanted, std::span<FloatBits> out);

  size_t memory_bytes() const;

 private:
  struct Kept {
    uint64_t page = 0;
    size_t position = 0;
    size_t ancestors = 0;
    uint64_t last_use = 0;
    Buffer<FloatBits> values;
  };

  void ReadRelated(Page page, ByteReader& in, std::span<FloatBits> out);
  // The column at `position`, or none if it is malformed. Valid until the next call.
  std::span<const FloatBits> Find(Page page, size_t position, size_t size);
  std::span<const FloatBits> Keep(uint64_t page, size_t position, size_t ancestors,
                                  std::span<const FloatBits> values);

  std::vector<Kept> kept_;
  uint64_t uses_ = 0;
  size_t reads_left_ = 0;
};

}  // namespace millrace::codec
