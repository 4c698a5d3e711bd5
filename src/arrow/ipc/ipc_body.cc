#include "arrow/ipc/ipc_body.h"

#include <lz4frame.h>
#include <zstd.h>

#include <memory>

#include "base/text.h"

namespace millrace::arrow {
namespace {

// Each of these returns whether `packed` expands to exactly `out`.
bool ExpandZstd(std::string_view packed, std::span<char> out) {
  return ZSTD_decompress(out.data(), out.size(), packed.data(), packed.size()) == out.size();
}

bool ExpandLz4(std::string_view packed, std::span<char> out) {
  LZ4F_dctx* context = nullptr;
  if (LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION))) throw std::bad_alloc();
  const std::unique_ptr<LZ4F_dctx, size_t (*)(LZ4F_dctx*)> owner(context,
                                                                 LZ4F_freeDecompressionContext);
  while (true) {
    size_t written = out.size();
    size_t read = packed.size();
    const size_t wanted =
        LZ4F_decompress(context, out.data(), &written, packed.data(), &read, nullptr);
    if (LZ4F_isError(wanted)) return false;
    out = out.subspan(written);
    packed.remove_prefix(read);
    if (wanted == 0) return out.empty();
    if (written == 0 && read == 0) return false;
  }
}

template <typename Offset>
bool OffsetsAreValid(const ArrayView& array, size_t limit) {
  bool decreases = array.At<Offset>(0) < 0;
  for (size_t row = 0; row < array.length; ++row) {
    decreases |= array.At<Offset>(row + 1) < array.At<Offset>(row);
  }
  return !decreases && static_cast<size_t>(array.At<Offset>(array.length)) <= limit;
}

class IpcBodyDecoder {
 public:
  IpcBodyDecoder(const IpcMessage& message, std::string_view body, IpcBodies bodies,
                 IpcBatch& batch)
      : body_(body),
        codec_(message.codec),
        nodes_(message.nodes),
        buffers_(message.buffers),
        view_buffer_counts_(message.view_buffer_counts),
        bodies_(bodies),
        batch_(batch) {}

  absl::Status DecodeMembers(const ArrowField& parent, ArrayView& array) {
    array.children.resize(parent.children.size());
    for (size_t i = 0; i < parent.children.size(); ++i) {
      const ArrowField& field = parent.children[i];
      absl::Status status = Decode(field, array.children[i]);
      if (status.ok() && array.children[i].length < array.length)
        status = BrokenIpc("too few rows");
      if (!status.ok()) return Annotate(status, Cat("column ", Quote(field.name)));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Decode(const ArrowField& field, ArrayView& array) {
    const ArrowType& type = field.stored_type();
    if (type.kind == ArrowKind::kOther) return BrokenIpc("its type cannot be read");
    if (nodes_.empty()) return BrokenIpc("the batch has too few arrays");
    const IpcNode node = nodes_.front();
    nodes_ = nodes_.subspan(1);
    if (node.length < 0 || node.length > INT32_MAX) return BrokenIpc("bad number of rows");
    array.length = node.length;
    if (type.kind == ArrowKind::kNull) return absl::OkStatus();

    const bool has_nulls = node.null_count != 0 && array.length != 0;
    MR_ASSIGN(const std::string_view validity, Next(has_nulls ? BitmapBytes(array.length) : 0));
    if (has_nulls) array.validity = validity.data();
    if (type.kind == ArrowKind::kStruct) return DecodeMembers(field, array);

    // An array without rows may also leave out its one offset.
    static constexpr int64_t kZeroOffset = 0;
    MR_ASSIGN(const std::string_view values,
              Next(array.length == 0 ? 0 : ValueBytes(type, array.length)));
    array.values = array.length == 0 ? reinterpret_cast<const char*>(&kZeroOffset) : values.data();
    if (bodies_ == IpcBodies::kMayChange && array.length != 0) CopyOffsets(type, array);
    if (field.index) array.children.emplace_back();
    if (type.kind == ArrowKind::kUtf8View) return DecodeViewText(array);
    if (type.kind == ArrowKind::kUtf8) {
      MR_ASSIGN(const std::string_view text, Next(0));
      array.text = text.data();
      return CheckOffsets(type, array, text.size());
    }
    if (type.kind == ArrowKind::kList) {
      MR_TRY(Decode(field.children[0], array.children.emplace_back()));
      return CheckOffsets(type, array, array.children[0].length);
    }
    return absl::OkStatus();
  }

  void CopyOffsets(const ArrowType& type, ArrayView& array) {
    const bool is_text = type.kind == ArrowKind::kUtf8 || type.kind == ArrowKind::kUtf8View;
    if (!is_text && type.kind != ArrowKind::kList) return;
    ByteBuffer& copy = (is_text ? batch_.text_offsets : batch_.list_offsets).emplace_back();
    copy.append({array.values, ValueBytes(type, array.length)});
    array.values = copy.data();
  }

  static absl::Status CheckOffsets(const ArrowType& type, const ArrayView& array, size_t limit) {
    const bool good = type.width == 4 ? OffsetsAreValid<int32_t>(array, limit)
                                      : OffsetsAreValid<int64_t>(array, limit);
    return good ? absl::OkStatus() : BrokenIpc("its offsets decrease, or lie outside their buffer");
  }

  absl::Status DecodeViewText(ArrayView& array) {
    if (view_buffer_counts_.empty()) return BrokenIpc("the number of its buffers is missing");
    std::vector<size_t> sizes;
    for (int64_t i = 0; i < view_buffer_counts_.front(); ++i) {
      MR_ASSIGN(const std::string_view text, Next(0));
      array.view_text.push_back(text.data());
      sizes.push_back(text.size());
    }
    view_buffer_counts_ = view_buffer_counts_.subspan(1);
    for (size_t row = 0; row < array.length; ++row) {
      const auto view = array.At<ArrowTextView>(row);
      if (view.size <= ArrowTextView::kMaxInlineBytes ||
          (view.buffer < sizes.size() && uint64_t{view.offset} + view.size <= sizes[view.buffer])) {
        continue;
      }
      if (array.IsValid(row)) return BrokenIpc("a view lies outside its buffer");
      // The file may change so that this row is no longer null, so make its view empty.
      if (bodies_ == IpcBodies::kMayChange)
        Store(batch_.text_offsets.back().data() + row * sizeof(view), uint32_t{0});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string_view> Next(size_t min_bytes) {
    if (buffers_.empty()) return BrokenIpc("the batch has too few buffers");
    const auto offset = static_cast<uint64_t>(buffers_.front().offset);
    const auto length = static_cast<uint64_t>(buffers_.front().length);
    buffers_ = buffers_.subspan(1);
    if (offset > body_.size() || length > body_.size() - offset) {
      return BrokenIpc("a buffer lies outside its message");
    }
    std::string_view bytes = body_.substr(offset, length);
    if (codec_ != IpcCodec::kNone && !bytes.empty()) {
      MR_ASSIGN(bytes, Expand(bytes));
    }
    if (bytes.size() < min_bytes) return BrokenIpc("a buffer is too short for its rows");
    return bytes;
  }

  absl::StatusOr<std::string_view> Expand(std::string_view bytes) {
    constexpr int64_t kNotCompressed = -1;
    ByteReader in(bytes);
    const auto size = in.Fixed<int64_t>();
    if (!in.ok() || size < kNotCompressed) return BrokenIpc("a compressed buffer has a bad size");
    if (size == kNotCompressed) return in.rest();
    if (size == 0) return std::string_view();
    if (static_cast<size_t>(size) > kMaxIpcDecodedBytes - expanded_bytes_) {
      return absl::InvalidArgumentError(
          Cat("a record batch expands to over ", kMaxIpcDecodedBytes >> 20,
              " MiB; write smaller batches, or do not compress them"));
    }
    MR_TRY(Annotate(batch_.reservation.Grow(size), "expanding a record batch"));
    expanded_bytes_ += size;
    ByteBuffer& out = batch_.decompressed.emplace_back();
    out.resize(size);
    if (!(codec_ == IpcCodec::kZstd ? ExpandZstd : ExpandLz4)(in.rest(), out)) {
      return BrokenIpc("a compressed buffer is damaged");
    }
    return out.view();
  }

  const std::string_view body_;
  const IpcCodec codec_;
  std::span<const IpcNode> nodes_;
  std::span<const IpcExtent> buffers_;
  std::span<const int64_t> view_buffer_counts_;
  const IpcBodies bodies_;
  IpcBatch& batch_;
  size_t expanded_bytes_ = 0;
};

}  // namespace

absl::StatusOr<IpcBatch> DecodeIpcBody(const ArrowField& schema, const IpcMessage& message,
                                       std::string_view body, IpcBodies bodies,
                                       MemoryBudget* memory) {
  if (message.rows < 0 || message.rows > INT32_MAX) return BrokenIpc("bad number of rows");
  IpcBatch batch = {.array = {.length = static_cast<size_t>(message.rows)},
                    .reservation = MemoryReservation(memory)};
  MR_TRY(IpcBodyDecoder(message, body, bodies, batch).DecodeMembers(schema, batch.array));
  return batch;
}

}  // namespace millrace::arrow
