#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace millrace::formats {

// A value of JSON or YAML, without its type.
struct DocumentNode {
  std::string key;   // Its name in its parent, if that is a mapping.
  std::string text;  // Empty for null, a mapping or a list.
  std::vector<DocumentNode> children;

  // An empty node if there is no such child.
  const DocumentNode& operator[](std::string_view name) const;
};

// Reads JSON, or else YAML, whose documents become the children of the result. The text is UTF-8,
// or UTF-16 with a byte order mark. Returns InvalidArgument with the cause.
absl::StatusOr<DocumentNode> ParseDocument(std::string_view text);

}  // namespace millrace::formats
