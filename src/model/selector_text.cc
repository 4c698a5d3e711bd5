#include "model/selector_text.h"

#include "base/text.h"

namespace millrace::inline model {

std::string_view NameOf(MatchType type) {
  static constexpr std::string_view kNames[] = {"=", "!=", "=~", "!~"};
  return kNames[static_cast<size_t>(type)];
}

std::string FormatSelector(const Selector& selector) {
  std::string text;
  for (const Matcher& matcher : selector) {
    text += Cat(text.empty() ? "" : ", ", FormatLabelName(matcher.name()), NameOf(matcher.type()),
                Quote(matcher.value()));
  }
  return Cat("{", text, "}");
}

}  // namespace millrace::inline model
