#include "formats/text/decompressing_source.h"

#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <climits>

#include "base/text.h"

namespace millrace::formats {
namespace {

class DecompressedSource : public ByteSource {
 public:
  DecompressedSource(std::string_view name, std::unique_ptr<ByteSource> in)
      : name_(name), in_(std::move(in)) {}
  DecompressedSource(const DecompressedSource&) = delete;
  DecompressedSource& operator=(const DecompressedSource&) = delete;

  absl::StatusOr<size_t> Read(std::span<char> out) final {
    constexpr size_t kInputBytes = 64 << 10;
    while (true) {
      if (!rest_.empty() || !between_streams_) {
        const absl::StatusOr<size_t> size = Decompress(out);
        if (absl::IsInvalidArgument(size.status()))
          return Annotate(size.status(), Cat("the ", name_, " data is damaged"));
        MR_TRY(size.status());
        if (*size > 0) return *size;
        if (!rest_.empty()) continue;
      }
      MR_ASSIGN(const size_t size, in_->Read({input_.Room(kInputBytes), kInputBytes}));
      rest_ = {input_.data(), size};
      if (size > 0) continue;
      if (between_streams_) return 0;
      return absl::InvalidArgumentError(Cat("the ", name_, " data is cut short"));
    }
  }

 protected:
  // Takes from `rest_`, updates `between_streams_`, and returns the bytes that it gave.
  virtual absl::StatusOr<size_t> Decompress(std::span<char> out) = 0;

  std::string_view rest_;
  bool between_streams_ = true;

 private:
  const std::string_view name_;
  const std::unique_ptr<ByteSource> in_;
  ByteBuffer input_;
};

class GzipSource final : public DecompressedSource {
 public:
  explicit GzipSource(std::unique_ptr<ByteSource> in) : DecompressedSource("gzip", std::move(in)) {
    constexpr int kGzipFraming = 16;
    MR_CHECK(inflateInit2(&stream_, MAX_WBITS + kGzipFraming) == Z_OK);
  }
  ~GzipSource() override { inflateEnd(&stream_); }

 private:
  absl::StatusOr<size_t> Decompress(std::span<char> out) override {
    if (between_streams_) inflateReset(&stream_);
    const auto room = static_cast<uInt>(std::min<size_t>(out.size(), INT_MAX));
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(rest_.data()));
    stream_.avail_in = static_cast<uInt>(rest_.size());
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = room;
    const int result = inflate(&stream_, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
      return absl::InvalidArgumentError(stream_.msg != nullptr ? stream_.msg : zError(result));
    rest_.remove_prefix(rest_.size() - stream_.avail_in);
    between_streams_ = result == Z_STREAM_END;
    return room - stream_.avail_out;
  }

  z_stream stream_ = {};
};

class ZstdSource final : public DecompressedSource {
 public:
  ZstdSource(std::unique_ptr<ByteSource> in, MemoryBudget* memory)
      : DecompressedSource("zstd", std::move(in)), reservation_(memory) {
    MR_CHECK(stream_ != nullptr);
    // For what zstd --long writes.
    ZSTD_DCtx_setParameter(stream_, ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }
  ~ZstdSource() override { ZSTD_freeDStream(stream_); }

 private:
  absl::StatusOr<size_t> Decompress(std::span<char> out) override {
    ZSTD_inBuffer input = {rest_.data(), rest_.size(), 0};
    ZSTD_outBuffer output = {out.data(), out.size(), 0};
    const size_t result = ZSTD_decompressStream(stream_, &output, &input);
    if (ZSTD_isError(result) != 0) return absl::InvalidArgumentError(ZSTD_getErrorName(result));
    rest_.remove_prefix(input.pos);
    between_streams_ = result == 0;
    // The window takes memory only as far as it has been filled.
    given_ += output.pos;
    MR_TRY(reservation_.GrowTo(std::min(given_, ZSTD_sizeof_DStream(stream_))));
    return output.pos;
  }

  ZSTD_DStream* const stream_ = ZSTD_createDStream();
  MemoryReservation reservation_;
  size_t given_ = 0;
};

}  // namespace

absl::StatusOr<std::string_view> PeekedSource::Peek(size_t size) {
  MR_ASSIGN(const size_t filled, in_.ReadFully({start_.Room(size), size}));
  start_.Extend(filled);
  return start_.view();
}

absl::StatusOr<size_t> PeekedSource::Read(std::span<char> out) {
  if (given_ == start_.size()) return in_.Read(out);
  const size_t size = start_.view().copy(out.data(), out.size(), given_);
  given_ += size;
  return size;
}

absl::StatusOr<std::unique_ptr<ByteSource>> Decompressed(ByteSource& in, MemoryBudget* memory) {
  auto peeked = std::make_unique<PeekedSource>(in);
  MR_ASSIGN(const std::string_view start, peeked->Peek(4));
  if (start.starts_with("\x1f\x8b")) return std::make_unique<GzipSource>(std::move(peeked));
  const uint32_t magic = start.size() == 4 ? Load<uint32_t>(start.data()) : 0;
  if (magic == ZSTD_MAGICNUMBER ||
      (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
    return std::make_unique<ZstdSource>(std::move(peeked), memory);
  return peeked;
}

}  // namespace millrace::formats
