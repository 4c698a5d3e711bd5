#include "formats/text_decoding.h"

#include <array>

#include "base/text.h"
#include "formats/unpacked_source.h"

namespace millrace {
namespace {

enum class TextEncoding { kUtf16Little, kUtf16Big, kWindows1252 };

// It differs from Latin-1 in one row of 32.
char32_t FromWindows1252(uint8_t byte) {
  constexpr std::u16string_view kRow = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";
  static_assert(kRow.size() == 32);
  return byte >= 0x80 && byte < 0xa0 ? kRow[byte - 0x80] : byte;
}

class TranscodedSource final : public ByteSource {
 public:
  TranscodedSource(std::unique_ptr<ByteSource> in, TextEncoding encoding)
      : in_(std::move(in)), encoding_(encoding) {}

  absl::StatusOr<size_t> Read(std::span<char> out) override {
    while (given_ == decoded_.size()) {
      std::array<char, 16 << 10> input;
      MR_ASSIGN(const size_t size, in_->ReadFully(input));
      if (size == 0 && high_surrogate_ == 0) return 0;
      decoded_.clear();
      given_ = 0;
      MR_TRY(Decode({input.data(), size}));
    }
    const size_t size = decoded_.view().copy(out.data(), out.size(), given_);
    given_ += size;
    return size;
  }

 private:
  absl::Status Decode(std::string_view input) {
    if (encoding_ == TextEncoding::kWindows1252) {
      for (const char byte : input) AppendUtf8(FromWindows1252(byte), decoded_);
      return absl::OkStatus();
    }
    if (input.empty() || input.size() % 2 != 0)
      return absl::InvalidArgumentError("the UTF-16 text ends inside a character");
    const size_t high = encoding_ == TextEncoding::kUtf16Little ? 1 : 0;
    for (size_t i = 0; i < input.size(); i += 2)
      AddUnit(static_cast<uint8_t>(input[i + high]) << 8 |
              static_cast<uint8_t>(input[i + 1 - high]));
    return absl::OkStatus();
  }

  void AddUnit(char32_t unit) {
    const char32_t high = std::exchange(high_surrogate_, 0);
    const bool is_low = unit >> 10 == 0xdc00 >> 10;
    if (high != 0 && is_low)
      return AppendUtf8(0x10000 + ((high & 0x3ff) << 10 | (unit & 0x3ff)), decoded_);
    if (high != 0 || is_low) decoded_.push_back('\xff');
    if (unit >> 10 == 0xd800 >> 10) {
      high_surrogate_ = unit;
    } else if (!is_low) {
      AppendUtf8(unit, decoded_);
    }
  }

  const std::unique_ptr<ByteSource> in_;
  const TextEncoding encoding_;
  char32_t high_surrogate_ = 0;
  ByteBuffer decoded_;
  size_t given_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ByteSource>> DecodedToUtf8(ByteSource& in, Charset charset) {
  auto source = std::make_unique<PeekedSource>(in);
  MR_ASSIGN(const std::string_view start, source->Peek(3));
  const bool is_marked_little = start.starts_with("\xff\xfe");
  const bool is_marked_big = start.starts_with("\xfe\xff");
  const bool is_marked_utf8 = start == "\xef\xbb\xbf";
  std::array<char, 3> mark;
  if (is_marked_little || is_marked_big || is_marked_utf8)
    MR_TRY(source->ReadFully({mark.data(), is_marked_utf8 ? 3U : 2U}).status());

  // Without a mark, the zero half of an ASCII character tells.
  const size_t zero = start.substr(0, 2).find('\0');
  if (is_marked_little || zero == 1)
    return std::make_unique<TranscodedSource>(std::move(source), TextEncoding::kUtf16Little);
  if (is_marked_big || zero == 0)
    return std::make_unique<TranscodedSource>(std::move(source), TextEncoding::kUtf16Big);
  if (is_marked_utf8 || charset == Charset::kUtf8) return source;
  return std::make_unique<TranscodedSource>(std::move(source), TextEncoding::kWindows1252);
}

}  // namespace millrace
