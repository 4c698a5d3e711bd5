#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace re2 {
class RE2;
}

namespace millrace::inline model {

// A set of label values, given as one value or as a regular expression. Alternatives of literals,
// each perhaps with .* or .+ at either end and perhaps under (?i), are matched without RE2.
// Thread-safe.
class ValuePattern {
 public:
  static std::shared_ptr<const ValuePattern> Literal(std::string_view value);
  static absl::StatusOr<std::shared_ptr<const ValuePattern>> Regex(std::string_view expression);

  ValuePattern();
  ~ValuePattern();

  bool Matches(std::string_view value) const;
  // The sorted values, if the pattern is only a list of case-sensitive literals. Otherwise null.
  const std::vector<std::string>* values() const;
  std::string_view required_prefix() const { return required_prefix_; }
  // Whether it matches without RE2, at least for ASCII values.
  bool has_fast_path() const { return has_fast_path_; }

  // What may stand at one end of a literal: nothing, .* or .+.
  enum class Gap : uint8_t { kNone, kAny, kSome };
  struct Alternative {
    Gap before = Gap::kNone;
    std::string literal;
    Gap after = Gap::kNone;
  };

 private:
  bool MatchesAlternatives(std::string_view value) const;

  bool has_fast_path_ = false;
  bool ignores_case_ = false;  // Then the literals are in lower case.
  std::vector<std::string> literals_;
  std::vector<Alternative> with_gaps_;
  std::string required_prefix_;
  std::unique_ptr<re2::RE2> regex_;
};

}  // namespace millrace::inline model
