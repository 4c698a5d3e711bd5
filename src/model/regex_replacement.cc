#include "model/regex_replacement.h"

#include <charconv>

#include "model/letter_case.h"

namespace millrace::inline model {
namespace {

// The group that `name` stands for: its number or its name. -1 if there is none.
int GroupNamed(const RE2& regex, std::string_view name) {
  int number = 0;
  if (std::from_chars(name.begin(), name.end(), number).ptr == name.end() &&
      (name[0] != '0' || name.size() == 1)) {
    return name.size() < 9 && number <= regex.NumberOfCapturingGroups() ? number : -1;
  }
  const auto found = regex.NamedCapturingGroups().find(std::string(name));
  return found == regex.NamedCapturingGroups().end() ? -1 : found->second;
}

}  // namespace

bool FindGroups(const RE2& regex, std::string_view text, size_t from, RegexGroups& groups) {
  groups.resize(regex.NumberOfCapturingGroups() + 1);
  return regex.Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, groups.data(),
                     static_cast<int>(groups.size()));
}

RegexReplacement::RegexReplacement(const RE2& regex, std::string_view text) {
  std::string_view rest = text;
  for (size_t dollar = rest.find('$'); dollar != rest.npos; dollar = rest.find('$')) {
    const bool has_brace = rest.substr(dollar).starts_with("${");
    const size_t first = dollar + 1 + has_brace;
    const size_t end = first + NameSize(rest.substr(first));
    if (end == first || (has_brace && !rest.substr(end).starts_with('}'))) {
      parts_.push_back({rest.substr(0, dollar + 1)});
      rest.remove_prefix(dollar + (rest.substr(dollar).starts_with("$$") ? 2 : 1));
    } else {
      parts_.push_back(
          {rest.substr(0, dollar), GroupNamed(regex, rest.substr(first, end - first))});
      rest.remove_prefix(end + has_brace);
    }
  }
  parts_.push_back({rest});
}

void RegexReplacement::Append(const RegexGroups& groups, size_t max_bytes, std::string& out) const {
  for (size_t i = 0; i < parts_.size() && out.size() <= max_bytes; ++i) {
    out += parts_[i].text;
    if (parts_[i].group < 0) continue;
    out.append(groups[parts_[i].group].begin(), groups[parts_[i].group].end());
  }
}

}  // namespace millrace::inline model
