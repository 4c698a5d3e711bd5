#include "objstore/s3/xml.h"

#include <algorithm>
#include <climits>
#include <memory>

#include <expat.h>

namespace millrace::objstore {
namespace {

struct XmlBuilder {
  static constexpr size_t kMaxDepth = 32;

  static void OnStart(void* data, const char* name, const char** /*attributes*/) {
    auto& self = *static_cast<XmlBuilder*>(data);
    self.open.push_back({name});
    if (self.open.size() > kMaxDepth) XML_StopParser(self.parser.get(), /*resumable=*/XML_FALSE);
  }
  static void OnEnd(void* data, const char* /*name*/) {
    auto& open = static_cast<XmlBuilder*>(data)->open;
    open[open.size() - 2].children.push_back(std::move(open.back()));
    open.pop_back();
  }
  static void OnText(void* data, const char* text, int size) {
    static_cast<XmlBuilder*>(data)->open.back().text.append(text, size);
  }

  const std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser{XML_ParserCreate(nullptr),
                                                                       XML_ParserFree};
  std::vector<XmlElement> open{1};  // The first holds the root.
};

}  // namespace

absl::StatusOr<XmlElement> XmlElement::Parse(std::string_view text) {
  // S3 sends blanks while it completes an upload, and XML allows none before its declaration.
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  XmlBuilder builder;
  XML_Parser parser = builder.parser.get();
  MR_CHECK(parser != nullptr);
  XML_SetUserData(parser, &builder);
  XML_SetElementHandler(parser, XmlBuilder::OnStart, XmlBuilder::OnEnd);
  XML_SetCharacterDataHandler(parser, XmlBuilder::OnText);
  if (text.size() > INT_MAX ||
      XML_Parse(parser, text.data(), static_cast<int>(text.size()), XML_TRUE) != XML_STATUS_OK) {
    return absl::UnavailableError("the reply is not a whole XML document");
  }
  return std::move(builder.open.front().children.front());
}

const XmlElement& XmlElement::operator[](std::string_view child_name) const {
  static const XmlElement kAbsent;
  const auto found = std::ranges::find(children, child_name, &XmlElement::name);
  return found != children.end() ? *found : kAbsent;
}

}  // namespace millrace::objstore
