#include "arrow/ipc/ipc_messages.h"

#include "arrow/directory/mapped_file.h"
#include "base/bytes.h"

#include <array>

namespace millrace::arrow {
namespace {

using MaybeFramed = std::optional<IpcMessages::Framed>;

class IpcStreamMessages : public IpcMessages {
 public:
  absl::StatusOr<MaybeFramed> Next() final {
    MR_ASSIGN(std::string_view bytes, Take(sizeof(int32_t)));
    if (bytes.empty()) return std::nullopt;  // The end marker is optional.
    // Before Arrow 0.15, the size came first.
    if (bytes.size() == sizeof(int32_t) && Load<int32_t>(bytes.data()) == kIpcContinuation) {
      MR_ASSIGN(bytes, Take(sizeof(int32_t)));
    }
    if (bytes.size() < sizeof(int32_t)) return CutShort();
    const auto metadata_bytes = Load<uint32_t>(bytes.data());
    if (metadata_bytes == 0) return End();
    if (metadata_bytes > kMaxIpcMetadataBytes)
      return BrokenIpc("a message does not start with its size");
    MR_ASSIGN(bytes, Take(metadata_bytes));
    if (bytes.size() < metadata_bytes) return CutShort();
    MR_ASSIGN(IpcMessage message, ParseIpcMessage(bytes));
    if (message.body_bytes < 0) return BrokenIpc("a message has a negative size");
    MR_ASSIGN(bytes, Take(message.body_bytes));
    if (bytes.size() < static_cast<uint64_t>(message.body_bytes)) return CutShort();
    return Framed{std::move(message), bytes};
  }

 private:
  // The next `size` bytes, or fewer at the end. Valid until the next call.
  virtual absl::StatusOr<std::string_view> Take(uint64_t size) = 0;

  static absl::Status CutShort() { return BrokenIpc("the data ends inside a message"); }

  // Without this check, the second of two concatenated streams would be dropped silently.
  absl::StatusOr<MaybeFramed> End() {
    MR_ASSIGN(const std::string_view more, Take(1));
    if (!more.empty()) return BrokenIpc("there is data after the end of the stream");
    return std::nullopt;
  }
};

class InPlaceIpcStream final : public IpcStreamMessages {
 public:
  explicit InPlaceIpcStream(std::string_view bytes) : rest_(bytes) {}

 private:
  absl::StatusOr<std::string_view> Take(uint64_t size) override {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

class ArrivingIpcStream final : public IpcStreamMessages {
 public:
  // `start` is the first four bytes of the stream, or all of it.
  ArrivingIpcStream(std::string_view start, ByteSource& in, std::string_view spool_dir)
      : in_(in), spool_dir_(spool_dir) {
    held_.append(start);
  }

 private:
  absl::StatusOr<std::string_view> Take(uint64_t size) override {
    constexpr uint64_t kMaxHeldBytes = 16 << 20;
    if (std::exchange(at_start_, false)) return held_.view();
    spooled_.reset();
    if (size > kMaxHeldBytes) {
      MR_ASSIGN(spooled_, MappedFile::Spool({}, in_, size, spool_dir_));
      return spooled_->bytes();
    }
    held_.resize(size);
    MR_ASSIGN(const size_t read, in_.ReadFully(held_));
    return held_.view().substr(0, read);
  }

  ByteSource& in_;
  const std::string spool_dir_;
  bool at_start_ = true;
  ByteBuffer held_;
  std::unique_ptr<MappedFile> spooled_;
};

// A file is read by its footer alone. Polars, for one, writes the first schema without a size and
// the dictionaries last, so the front of a file is not a stream.
class IpcFileMessages final : public IpcMessages {
 public:
  static absl::StatusOr<std::unique_ptr<IpcMessages>> Open(std::string_view bytes,
                                                           std::unique_ptr<MappedFile> owner) {
    constexpr size_t kTailBytes = sizeof(uint32_t) + kIpcFileMagic.size();
    if (bytes.size() < kIpcAlignment + kTailBytes || !bytes.starts_with(kIpcFileMagic) ||
        !bytes.ends_with(kIpcFileMagic)) {
      return BrokenIpc("the file is cut short, or its footer is missing");
    }
    bytes.remove_suffix(kTailBytes);
    const auto footer_bytes = Load<uint32_t>(bytes.data() + bytes.size());
    if (footer_bytes > bytes.size()) return BrokenIpc("the footer lies outside the file");
    auto file = std::make_unique<IpcFileMessages>();
    file->bytes_ = bytes.substr(0, bytes.size() - footer_bytes);
    MR_ASSIGN(file->footer_, ParseIpcFooter(bytes.substr(file->bytes_.size())));
    file->owner_ = std::move(owner);
    return file;
  }

  absl::StatusOr<MaybeFramed> Next() override {
    if (owner_ != nullptr) owner_->DropPages();
    size_t index = next_++;
    if (index-- == 0) {
      return Framed{{.kind = IpcMessage::Kind::kSchema, .schema = std::move(footer_.schema)}};
    }
    if (index < footer_.dictionaries.size()) return At(footer_.dictionaries[index]);
    index -= footer_.dictionaries.size();
    if (index < footer_.batches.size()) return At(footer_.batches[index]);
    return std::nullopt;
  }

 private:
  absl::StatusOr<MaybeFramed> At(const IpcBlock& block) const {
    ByteReader file(bytes_);
    file.Bytes(block.offset);
    ByteReader prefixed(file.Bytes(block.metadata_bytes));
    const std::string_view body = file.Bytes(block.body_bytes);
    auto size = prefixed.Fixed<int32_t>();
    if (size == kIpcContinuation) size = prefixed.Fixed<int32_t>();
    const std::string_view metadata = prefixed.Bytes(size);
    if (!file.ok() || !prefixed.ok()) return BrokenIpc("a message lies outside the file");
    MR_ASSIGN(IpcMessage message, ParseIpcMessage(metadata));
    return Framed{std::move(message), body};
  }

  std::string_view bytes_;
  std::unique_ptr<MappedFile> owner_;
  IpcFooter footer_;
  size_t next_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<IpcMessages>> IpcMessages::InPlace(std::string_view bytes) {
  if (bytes.starts_with(kIpcFileMagic)) return IpcFileMessages::Open(bytes, nullptr);
  return std::make_unique<InPlaceIpcStream>(bytes);
}

absl::StatusOr<std::unique_ptr<IpcMessages>> IpcMessages::From(ByteSource& in,
                                                               std::string_view spool_dir) {
  std::array<char, sizeof(int32_t)> first;
  MR_ASSIGN(const size_t size, in.ReadFully(first));
  const std::string_view start(first.data(), size);
  if (start != kIpcFileMagic.substr(0, first.size())) {
    return std::make_unique<ArrivingIpcStream>(start, in, spool_dir);
  }
  MR_ASSIGN(std::unique_ptr<MappedFile> file, MappedFile::Spool(start, in, UINT64_MAX, spool_dir));
  const std::string_view bytes = file->bytes();
  return IpcFileMessages::Open(bytes, std::move(file));
}

}  // namespace millrace::arrow
