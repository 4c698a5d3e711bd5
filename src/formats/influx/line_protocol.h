#pragma once

// The grammar of one line of InfluxDB's line protocol:
//
//   cpu,host=a user=1.5,cores=4i,idle=false,model="x y" 1775217600000000000

#include <optional>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "model/labels.h"
#include "model/value.h"

namespace millrace::formats {

// Borrows from the line and from the parser, until the next line is parsed.
struct InfluxPoint {
  struct Field {
    std::string_view name;
    std::optional<FloatBits> value;  // Empty for a text. A boolean is 0 or 1.
  };

  std::string_view series_text;  // The measurement and the tags, as written.
  std::string_view measurement;
  std::vector<LabelView> tags;
  std::vector<Field> fields;
  std::string_view time_text;  // Empty if there is no time.
};

class LineProtocolParser {
 public:
  // Returns false for an invalid line, and error() then says why.
  bool Parse(std::string_view line, InfluxPoint& out);
  std::string error() const;
  // Whether the error is that the line ends within a text, which may go on in the next line.
  bool ends_in_text() const { return expected_ == kClosingQuote; }

 private:
  static constexpr std::string_view kClosingQuote = "a text with a closing quote";

  bool Expected(std::string_view what);
  bool Take(char c);
  bool TakeBlanks();
  std::string_view TakeName(bool stops_at_equals);
  bool TakeField(InfluxPoint::Field& out);

  std::string_view rest_;
  std::string_view expected_;
  ByteBuffer unescaped_;  // Has room for the whole line, so views of it stay valid.
};

}  // namespace millrace::formats
