#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gotemplate/value.h"

namespace millrace::gotemplate {

struct Token {
  enum Kind : uint8_t {
    kText,      // Between actions, already trimmed.
    kSymbol,    // {{ }} ( ) | , := = and the dot
    kWord,      // A keyword or a function.
    kVariable,  // With its dollar sign.
    kMember,    // Without its dot.
    kString,    // Without quotes and escapes.
    kNumber,
    kEnd
  };

  bool Is(std::string_view spelling) const {
    return (kind == kSymbol || kind == kWord) && text == spelling;
  }

  Kind kind = kEnd;
  std::string text;
  Value number;
  int line = 1;
  bool follows_space = false;
};

// Leaves out comments. The last token is kEnd. Errors begin with the line.
absl::StatusOr<std::vector<Token>> Tokenize(std::string_view text);

// As Go's strconv.ParseFloat: underscores may part digits, and a hexadecimal number needs its `p`.
std::optional<double> ParseGoFloat(std::string_view text);

absl::Status ErrorInLine(int line, std::string_view cause);

}  // namespace millrace::gotemplate
