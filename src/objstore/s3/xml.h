#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace millrace::objstore {

// An element of a reply of S3 or STS. Attributes are dropped.
struct XmlElement {
  // Returns Unavailable unless `text` is a whole document, since a reply may have been cut short.
  static absl::StatusOr<XmlElement> Parse(std::string_view text);

  // The first child of that name, or an empty element.
  const XmlElement& operator[](std::string_view child_name) const;

  std::string name;
  std::string text;
  std::vector<XmlElement> children;
};

}  // namespace millrace::objstore
