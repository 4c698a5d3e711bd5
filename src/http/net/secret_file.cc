#include "http/net/secret_file.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/text.h"
#include "http/net/message.h"

namespace millrace::http {

absl::StatusOr<std::string> ReadSecretFile(const std::string& path) {
  constexpr size_t kMaxBytes = 4 << 20;
  const auto error = [] {
    return absl::InvalidArgumentError(
        Cat("cannot read the file: ", std::generic_category().message(errno)));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "re"),
                                                             std::fclose);
  if (file == nullptr) return error();
  std::string contents;
  std::array<char, 4096> piece;
  while (const size_t size = std::fread(piece.data(), 1, piece.size(), file.get())) {
    contents.append(piece.data(), size);
    if (contents.size() > kMaxBytes) return absl::InvalidArgumentError("the file is over 4 MiB");
  }
  if (std::ferror(file.get()) != 0) return error();
  return contents;
}

absl::StatusOr<std::string> ReadPasswordFile(const std::string& path) {
  MR_ASSIGN(std::string text, ReadSecretFile(path));
  // UTF-16 puts a zero byte beside each ASCII character, with or without a byte-order mark.
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || text.find('\0') != text.npos)
    return absl::InvalidArgumentError("the file is UTF-16 or binary; save it as UTF-8");
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

std::string_view TrimSecret(std::string_view text) { return TrimAny(text, " \t\r\n"); }

}  // namespace millrace::http
