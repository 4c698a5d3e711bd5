#pragma once

// How targets take their input apart.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "io/file_system.h"

namespace millrace {

// Removes the first byte and returns it; zero if there is none.
uint8_t TakeByte(std::string_view& input);

// Stands between the parts of an input, which can thus change their sizes freely.
inline constexpr std::string_view kPartSeparator = "\n--\n";
std::vector<std::string_view> SplitParts(std::string_view input);

// A copy with no slack behind it, so that AddressSanitizer sees a read past its end.
class ExactCopy {
 public:
  explicit ExactCopy(std::string_view bytes) : bytes_(bytes.begin(), bytes.end()) {}
  std::string_view view() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::vector<char> bytes_;
};

// The same for the same input, for choices that deserve no byte of their own.
uint32_t HashOfInput(std::string_view input);

std::string SnappyCompressed(std::string_view bytes);

// Makes a new file.
void PutFile(io::FileSystem& fs, std::string_view path, std::string_view contents);

}  // namespace millrace
