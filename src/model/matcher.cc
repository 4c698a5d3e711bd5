#include "model/matcher.h"

#include <algorithm>

#include "model/value_pattern.h"

namespace millrace::inline model {

absl::StatusOr<Matcher> Matcher::Create(MatchType type, std::string_view name,
                                        std::string_view value) {
  Matcher matcher;
  matcher.type_ = type;
  matcher.name_ = name;
  matcher.value_ = value;
  if (type == MatchType::kEqual || type == MatchType::kNotEqual) {
    matcher.pattern_ = ValuePattern::Literal(value);
  } else {
    MR_ASSIGN(matcher.pattern_, ValuePattern::Regex(value));
  }
  return matcher;
}

bool Matcher::Matches(std::string_view value) const {
  return pattern_->Matches(value) != negated();
}

const std::vector<std::string>* Matcher::matching_values() const {
  return negated() ? nullptr : pattern_->values();
}

std::string_view Matcher::required_prefix() const {
  return negated() ? std::string_view() : pattern_->required_prefix();
}

bool Matches(std::span<const Matcher> selector, LabelsView labels) {
  return std::ranges::all_of(selector, [labels](const Matcher& matcher) {
    return matcher.Matches(LabelValue(labels, matcher.name()));
  });
}

}  // namespace millrace::inline model
