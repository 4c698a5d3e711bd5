#include "db/catalog/stored_selectors.h"

namespace millrace::db {

void PutSelector(ByteBuffer& out, const Selector& selector) {
  PutVarint(out, selector.size());
  for (const Matcher& matcher : selector) {
    PutFixed(out, matcher.type());
    PutString(out, matcher.name());
    PutString(out, matcher.value());
  }
}

Selector ReadSelector(ByteReader& in) {
  Selector selector;
  for (size_t left = in.Count(); left > 0 && in.ok(); --left) {
    const auto type = in.Fixed<MatchType>();
    const std::string_view name = in.String();
    const std::string_view value = in.String();
    if (type > MatchType::kNotRegex) in.Fail();
    if (!in.ok()) break;
    absl::StatusOr<Matcher> matcher = Matcher::Create(type, name, value);
    if (matcher.ok()) {
      selector.push_back(*std::move(matcher));
    } else {
      in.Fail();
    }
  }
  return selector;
}

void PutSelectors(ByteBuffer& out, const std::vector<Selector>& selectors) {
  PutVarint(out, selectors.size());
  for (const Selector& selector : selectors) PutSelector(out, selector);
}

std::vector<Selector> ReadSelectors(ByteReader& in) {
  std::vector<Selector> selectors;
  for (size_t left = in.Count(); left > 0 && in.ok(); --left) selectors.push_back(ReadSelector(in));
  return selectors;
}

}  // namespace millrace::db
