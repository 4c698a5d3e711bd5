#pragma once

#include <span>
#include <string_view>

namespace millrace::remote {

// Expands the elements of a snappy block, which follow its length. Returns false unless they fill
// `out` exactly.
bool ExpandSnappyElements(std::string_view elements, std::span<char> out);

}  // namespace millrace::remote
