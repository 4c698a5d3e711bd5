#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "model/labels.h"

namespace millrace::inline model {

// The values are those of remote read.
enum class MatchType : uint8_t { kEqual = 0, kNotEqual = 1, kRegex = 2, kNotRegex = 3 };

class ValuePattern;

// A test of one label. An absent label has the empty value. A regular expression is RE2's,
// anchored at both ends, and its dot matches a newline. Immutable, thread-safe and cheap to copy.
class Matcher {
 public:
  // Returns InvalidArgument for a regular expression that does not compile.
  static absl::StatusOr<Matcher> Create(MatchType type, std::string_view name,
                                        std::string_view value);

  MatchType type() const { return type_; }
  const std::string& name() const { return name_; }
  const std::string& value() const { return value_; }
  bool negated() const { return type_ == MatchType::kNotEqual || type_ == MatchType::kNotRegex; }

  bool Matches(std::string_view value) const;

  // The sorted list of all matching values, or null if there is no such short list. An index can
  // look these up instead of testing every value that it has.
  const std::vector<std::string>* matching_values() const;

  // What every matching value starts with; often empty.
  std::string_view required_prefix() const;

 private:
  Matcher() = default;

  MatchType type_ = MatchType::kEqual;
  std::string name_;
  std::string value_;
  std::shared_ptr<const ValuePattern> pattern_;
};

// Matchers that must all hold. An empty selector matches every series.
using Selector = std::vector<Matcher>;

bool Matches(std::span<const Matcher> selector, LabelsView labels);

}  // namespace millrace::inline model
