#include "http/net/secret_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/text.h"

namespace millrace::http {

absl::StatusOr<std::string> ReadSecretFile(const std::string& path) {
  constexpr size_t kMaxBytes = 4 << 20;
  const auto fault = [] {
    return absl::InvalidArgumentError(
        Cat("cannot read the file: ", std::generic_category().message(errno)));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "re"),
                                                             std::fclose);
  if (file == nullptr) return fault();
  std::string contents;
  std::array<char, 4096> piece;
  while (const size_t size = std::fread(piece.data(), 1, piece.size(), file.get())) {
    contents.append(piece.data(), size);
    if (contents.size() > kMaxBytes) return absl::InvalidArgumentError("the file is over 4 MiB");
  }
  if (std::ferror(file.get()) != 0) return fault();
  return contents;
}

std::string_view TrimSecret(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

}  // namespace millrace::http
