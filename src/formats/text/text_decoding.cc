#include "formats/text/text_decoding.h"

#include <iconv.h>

#include <array>
#include <cstring>

#include "base/text.h"

namespace millrace::formats {
namespace {

class IconvSource final : public ByteSource {
 public:
  IconvSource(ByteSource& in, iconv_t converter, std::string charset)
      : in_(in), converter_(converter, iconv_close), charset_(std::move(charset)) {}

  absl::StatusOr<size_t> Read(std::span<char> out) override {
    while (text_.empty() && !ended_) MR_TRY(Convert());
    const size_t size = text_.copy(out.data(), out.size());
    text_.remove_prefix(size);
    return size;
  }

 private:
  // What iconv leaves, such as half a character, waits for the next call.
  absl::Status Convert() {
    MR_ASSIGN(const size_t size, in_.ReadFully(std::span(input_).subspan(waiting_)));
    waiting_ += size;
    ended_ = waiting_ == 0;
    char* from = input_.data();
    char* to = output_.data();
    size_t room = output_.size();
    iconv(converter_.get(), ended_ ? nullptr : &from, &waiting_, &to, &room);
    text_ = {output_.data(), to};
    if (from == input_.data() && text_.empty() && !ended_) {
      return absl::InvalidArgumentError(Cat("byte ", converted_ + 1,
                                            " does not start a whole character of ", charset_,
                                            "; the file is cut short, or has another charset"));
    }
    converted_ += from - input_.data();
    std::memmove(input_.data(), from, waiting_);
    return absl::OkStatus();
  }

  ByteSource& in_;
  const std::unique_ptr<void, int (*)(iconv_t)> converter_;
  const std::string charset_;
  std::array<char, 16 << 10> input_ = {};
  std::array<char, 64 << 10> output_ = {};
  size_t waiting_ = 0;  // Bytes at the start of `input_`.
  uint64_t converted_ = 0;
  std::string_view text_;  // What is left of `output_`.
  bool ended_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ByteSource>> DecodedToUtf8(ByteSource& in,
                                                          const std::string& charset) {
  // After a slash come iconv's options, one of which drops bad bytes.
  if (charset.find('/') == charset.npos) {
    iconv_t converter = iconv_open("UTF-8", charset.c_str());
    if (reinterpret_cast<intptr_t>(converter) != -1)
      return std::make_unique<IconvSource>(in, converter, charset);
  }
  return absl::InvalidArgumentError(
      Cat("unknown charset ", Quote(charset), "; `iconv -l` lists the names"));
}

}  // namespace millrace::formats
