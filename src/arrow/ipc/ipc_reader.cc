#include "arrow/ipc/ipc_reader.h"

#include "arrow/convert/cells.h"
#include "base/text.h"

namespace millrace::arrow {

absl::StatusOr<IpcReader> IpcReader::Open(std::unique_ptr<IpcMessages> messages, IpcBodies bodies,
                                          MemoryBudget* memory) {
  MR_ASSIGN(std::optional<IpcMessages::Framed> first, messages->Next());
  if (!first || first->message.kind != IpcMessage::Kind::kSchema) {
    return BrokenIpc("it does not start with a schema");
  }
  IpcReader reader;
  reader.messages_ = std::move(messages);
  reader.bodies_ = bodies;
  reader.memory_ = memory;
  reader.dictionary_reservation_ = MemoryReservation(memory);
  reader.schema_ = std::move(first->message.schema);
  for (size_t i = 0; i < reader.schema_.root.children.size(); ++i) {
    ArrowField& field = reader.schema_.root.children[i];
    if (!field.index || !field.type.can_be_label()) continue;
    Dictionary& dictionary = reader.dictionaries_[reader.schema_.dictionary_ids[i]];
    dictionary.stored_type = std::exchange(field.type, kArrowLargeUtf8);
    dictionary.offsets.assign(1, 0);
  }
  reader.dictionary_bytes_ = reader.dictionaries_.size() * sizeof(int64_t);  // One offset each.
  return reader;
}

absl::Status IpcReader::ReadDictionary(const IpcMessages::Framed& framed) {
  const auto found = dictionaries_.find(framed.message.dictionary_id);
  if (found == dictionaries_.end()) return BrokenIpc("a dictionary belongs to no column");
  Dictionary& dictionary = found->second;
  const ArrowType& type = dictionary.stored_type;
  const ArrowField schema = {.children = {{"dictionary", type}}};
  MR_ASSIGN(const IpcBatch batch,
            DecodeIpcBody(schema, framed.message, framed.body, bodies_, memory_));

  const size_t other_bytes = dictionary_bytes_ - dictionary.bytes();
  if (!framed.message.is_delta) {
    ++dictionary.version;
    dictionary.offsets.resize(1);
    dictionary.text.clear();
  }
  std::string scratch;
  for (size_t row = 0; row < batch.array.length; ++row) {
    const std::string_view text = CellText(type, batch.array.children[0], row, scratch);
    const size_t still_to_come = text.size() + (batch.array.length - row) * sizeof(int64_t);
    if (other_bytes + dictionary.bytes() + still_to_come > kMaxIpcDecodedBytes) {
      return absl::InvalidArgumentError(Cat("the dictionaries hold over ",
                                            kMaxIpcDecodedBytes >> 20,
                                            " MiB; split the data into parts"));
    }
    MR_TRY(dictionary_reservation_.GrowTo(other_bytes + dictionary.bytes() + still_to_come));
    dictionary.text.append(text);
    dictionary.offsets.push_back(dictionary.text.size());
  }
  dictionary_bytes_ = other_bytes + dictionary.bytes();
  return absl::OkStatus();
}

// A column that is all null may come before its dictionary, which is then empty.
void IpcReader::AttachDictionaries(ArrayView& batch) const {
  for (size_t i = 0; i < batch.children.size(); ++i) {
    if (!schema_.root.children[i].index) continue;
    const Dictionary& dictionary = dictionaries_.at(schema_.dictionary_ids[i]);
    batch.children[i].children[0] = {
        .length = dictionary.offsets.size() - 1,
        .values = reinterpret_cast<const char*>(dictionary.offsets.data()),
        .text = dictionary.text.data(),
        .dictionary_version = dictionary.version};
  }
}

absl::StatusOr<std::optional<IpcBatch>> IpcReader::Next() {
  while (true) {
    MR_ASSIGN(const std::optional<IpcMessages::Framed> framed, messages_->Next());
    if (!framed) return std::nullopt;
    if (framed->message.kind == IpcMessage::Kind::kSchema) return BrokenIpc("it has two schemas");
    if (framed->message.kind == IpcMessage::Kind::kDictionary) {
      MR_TRY(ReadDictionary(*framed));
      continue;
    }
    MR_ASSIGN(IpcBatch batch,
              DecodeIpcBody(schema_.root, framed->message, framed->body, bodies_, memory_));
    AttachDictionaries(batch.array);
    return batch;
  }
}

}  // namespace millrace::arrow
