#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <re2/re2.h>

namespace millrace::inline model {

// The whole match, and then each capture group. They borrow from the text that was searched.
using RegexGroups = std::vector<re2::StringPiece>;

// Finds the first match at or after byte `from`.
bool FindGroups(const RE2& regex, std::string_view text, size_t from, RegexGroups& groups);

// A replacement as Go writes it: $1, $name, ${name}, and $$ for a dollar sign. Borrows `text`.
class RegexReplacement {
 public:
  RegexReplacement(const RE2& regex, std::string_view text);

  // May stop early once `out` is longer than `max_bytes`.
  void Append(const RegexGroups& groups, size_t max_bytes, std::string& out) const;

 private:
  // Literal text, followed by what a capture group matched.
  struct Part {
    std::string_view text;
    int group = -1;
  };

  std::vector<Part> parts_;
};

}  // namespace millrace::inline model
