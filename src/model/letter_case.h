#pragma once

// The case of Unicode letters, whatever the process's locale. Bytes that are not UTF-8 become
// U+FFFD.

#include <cstddef>
#include <string>
#include <string_view>

namespace millrace::inline model {

std::string ToUpperCase(std::string_view text);
std::string ToLowerCase(std::string_view text);

// Capitalizes the first letter of each word, and leaves the others. Digits and underscores are
// part of a word, and so is a single apostrophe, full stop or colon.
std::string ToTitleCase(std::string_view text);

// The bytes of the letters, digits and underscores, of any script, that `text` begins with.
size_t NameSize(std::string_view text);

}  // namespace millrace::inline model
