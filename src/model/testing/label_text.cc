#include "model/testing/label_text.h"

#include <algorithm>
#include <stdexcept>

#include "base/text.h"
#include "promql/parser/parser.h"

namespace millrace::inline model {

Selector SelectorOf(std::string_view text) {
  absl::StatusOr<Selector> selector = promql::ParseSelector(text);
  if (!selector.ok()) throw std::invalid_argument(selector.status().ToString());
  return *std::move(selector);
}

Labels LabelsOf(std::string_view text) {
  const Selector selector = SelectorOf(text);
  std::vector<LabelView> labels;
  for (const Matcher& matcher : selector) {
    if (matcher.type() != MatchType::kEqual) {
      throw std::invalid_argument(Cat("labels allow only '=': ", text));
    }
    labels.push_back({matcher.name(), matcher.value()});
  }
  std::ranges::sort(labels);
  return Labels(labels);
}

void PrintTo(const Labels& labels, std::ostream* out) { *out << FormatLabels(labels.view()); }

}  // namespace millrace::inline model
