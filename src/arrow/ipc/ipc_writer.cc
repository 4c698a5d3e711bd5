#include "arrow/ipc/ipc_writer.h"

#include <absl/container/flat_hash_map.h>

namespace millrace::arrow {
namespace {

constexpr size_t kMinDirectWriteBytes = 32 << 10;
constexpr size_t kMaxHeldIpcBytes = 256 << 10;

size_t IpcPadding(size_t size) { return -size % kIpcAlignment; }

// Lays arrays out in a message's body.
class IpcBodyPlan {
 public:
  void Add(const ArrowField& field, const ArrayView& array) {
    nodes_.push_back({static_cast<int64_t>(array.length), static_cast<int64_t>(array.null_count)});
    const ArrayBuffers buffers = BuffersOf(field.stored_type(), array);
    for (const std::string_view bytes : std::span(buffers.parts, buffers.count)) {
      const auto [found, is_new] = piece_at_.try_emplace(bytes.data(), pieces_.size());
      if (is_new) pieces_.emplace_back();
      if (bytes.size() > pieces_[found->second].size()) pieces_[found->second] = bytes;
      uses_.push_back({found->second, bytes.size()});
    }
    for (size_t i = 0; i < field.children.size(); ++i) Add(field.children[i], array.children[i]);
  }

  std::span<const std::string_view> pieces() const { return pieces_; }

  IpcMessage Message(IpcMessage::Kind kind, size_t rows) const {
    IpcMessage message = {.kind = kind, .rows = static_cast<int64_t>(rows), .nodes = nodes_};
    std::vector<int64_t> offsets;
    for (const std::string_view piece : pieces_) {
      offsets.push_back(message.body_bytes);
      message.body_bytes += piece.size() + IpcPadding(piece.size());
    }
    for (const Use& use : uses_) {
      message.buffers.push_back({offsets[use.piece], static_cast<int64_t>(use.size)});
    }
    return message;
  }

 private:
  struct Use {
    size_t piece;
    size_t size;
  };

  std::vector<IpcNode> nodes_;
  std::vector<std::string_view> pieces_;
  absl::flat_hash_map<const void*, size_t> piece_at_;
  std::vector<Use> uses_;
};

}  // namespace

absl::Status IpcWriter::Start(const ArrowField& schema, const ArrayView& batch) {
  if (form_ == IpcForm::kFile) {
    held_.append(kIpcFileMagic);
    held_.resize(kIpcAlignment, 0);
  }
  footer_.schema.root = schema;
  MR_TRY(WriteMessage({.kind = IpcMessage::Kind::kSchema, .schema = footer_.schema}, {}).status());
  for (size_t i = 0; i < schema.children.size(); ++i) {
    if (!schema.children[i].index) continue;
    const ArrayView& values = batch.children[i].children[0];
    IpcBodyPlan plan;
    plan.Add({.type = schema.children[i].type}, values);
    IpcMessage message = plan.Message(IpcMessage::Kind::kDictionary, values.length);
    message.dictionary_id = i;
    MR_ASSIGN(footer_.dictionaries.emplace_back(), WriteMessage(message, plan.pieces()));
  }
  return absl::OkStatus();
}

absl::Status IpcWriter::Write(const ArrayView& batch) {
  const std::vector<ArrowField>& fields = footer_.schema.root.children;
  IpcBodyPlan plan;
  for (size_t i = 0; i < fields.size(); ++i) plan.Add(fields[i], batch.children[i]);
  MR_ASSIGN(const IpcBlock block,
            WriteMessage(plan.Message(IpcMessage::Kind::kBatch, batch.length), plan.pieces()));
  if (form_ == IpcForm::kFile) footer_.batches.push_back(block);
  return absl::OkStatus();
}

absl::Status IpcWriter::Finish() {
  PutFixed(held_, kIpcContinuation);
  PutFixed(held_, int32_t{0});
  if (form_ == IpcForm::kFile) {
    const size_t before = held_.size();
    PutIpcFooter(footer_, held_);
    PutFixed(held_, static_cast<int32_t>(held_.size() - before));
    held_.append(kIpcFileMagic);
  }
  return Flush();
}

absl::StatusOr<IpcBlock> IpcWriter::WriteMessage(const IpcMessage& message,
                                                 std::span<const std::string_view> body) {
  const size_t start = held_.size();
  const size_t prefix_bytes = 2 * sizeof(int32_t);
  held_.Extend(prefix_bytes);
  PutIpcMessage(message, held_);
  held_.resize(held_.size() + IpcPadding(held_.size() - start), 0);
  const IpcBlock block = {.offset = static_cast<int64_t>(flushed_bytes_ + start),
                          .metadata_bytes = static_cast<int32_t>(held_.size() - start),
                          .body_bytes = message.body_bytes};
  Store<int32_t>(Store(&held_[start], kIpcContinuation), block.metadata_bytes - prefix_bytes);
  for (const std::string_view piece : body) {
    MR_TRY(Put(piece));
    held_.resize(held_.size() + IpcPadding(piece.size()), 0);
  }
  return block;
}

absl::Status IpcWriter::Put(std::string_view bytes) {
  if (bytes.size() < kMinDirectWriteBytes) {
    held_.append(bytes);
    return held_.size() < kMaxHeldIpcBytes ? absl::OkStatus() : Flush();
  }
  MR_TRY(Flush());
  flushed_bytes_ += bytes.size();
  return out_.Write(bytes);
}

absl::Status IpcWriter::Flush() {
  if (!held_.empty()) MR_TRY(out_.Write(held_.view()));
  flushed_bytes_ += held_.size();
  held_.clear();
  return absl::OkStatus();
}

}  // namespace millrace::arrow
