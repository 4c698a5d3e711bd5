#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/buffer.h"
#include "formats/text/line_reader.h"

namespace millrace::formats {

// Cuts a stream of JSON into objects that are small enough to parse whole: those at the top, those
// of a list at the top, and those of a query reply's "result". The reply itself follows its
// results, without them. Line ends do not matter, so memory grows only with the longest series.
class JsonSplitter {
 public:
  static constexpr size_t kMaxObjectBytes = 1 << 30;
  static constexpr size_t kPaddingBytes = 64;

  struct Piece {
    // Readable for kPaddingBytes past its end, and valid until the next call.
    std::string_view text;
    uint64_t line = 0;       // Where it starts.
    bool is_object = false;  // Otherwise stray text, or an object that the next one interrupts.
  };

  // `in` must outlive the splitter.
  JsonSplitter(LineReader& in, MemoryBudget* memory) : in_(in), reservation_(memory) {}

  // Returns false at the end and on an error. A text that ends inside an object is an error.
  bool Next(Piece& piece);
  const absl::Status& status() const { return status_; }

 private:
  bool Refill();
  // Each takes some of `rest_`, and returns whether `text_` is a whole piece.
  bool ScanBetweenObjects();
  bool ScanStrayLine();
  bool ScanObject();
  bool ScanString();
  void Keep(size_t size);

  LineReader& in_;
  MemoryReservation reservation_;
  absl::Status status_;
  std::string_view rest_;
  uint64_t line_ = 1;

  ByteBuffer text_;
  uint64_t text_line_ = 0;
  size_t depth_ = 0;  // Of the braces in `text_`.
  bool in_string_ = false;
  bool is_escaped_ = false;
  bool is_stray_ = false;
  bool follows_result_key_ = false;
  bool in_top_list_ = false;

  // The start of the reply whose results are being read. Empty outside of one.
  std::string reply_;
  uint64_t reply_line_ = 0;
  size_t reply_depth_ = 0;
};

}  // namespace millrace::formats
