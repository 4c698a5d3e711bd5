#include "fuzz/input.h"

#include <snappy.h>

#include "base/crc32c.h"
#include "fuzz/require.h"

namespace millrace {

uint8_t TakeByte(std::string_view& input) {
  if (input.empty()) return 0;
  const auto byte = static_cast<uint8_t>(input.front());
  input.remove_prefix(1);
  return byte;
}

std::vector<std::string_view> SplitParts(std::string_view input) {
  std::vector<std::string_view> parts;
  while (!input.empty()) {
    parts.push_back(input.substr(0, input.find(kPartSeparator)));
    input.remove_prefix(std::min(parts.back().size() + kPartSeparator.size(), input.size()));
  }
  return parts;
}

uint32_t HashOfInput(std::string_view input) { return Crc32c(input); }

std::string SnappyCompressed(std::string_view bytes) {
  std::string packed;
  snappy::Compress(bytes.data(), bytes.size(), &packed);
  return packed;
}

void PutFile(io::FileSystem& fs, std::string_view path, std::string_view contents) {
  Require(Require(fs.Create(path))->Write(0, contents));
}

}  // namespace millrace
