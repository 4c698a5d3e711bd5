#pragma once

#include <map>
#include <memory>
#include <optional>

#include "arrow/ipc/ipc_body.h"
#include "arrow/ipc/ipc_messages.h"

namespace millrace::arrow {

// Reads record batches from Arrow IPC, and keeps their dictionaries up to date. Bad input is
// InvalidArgument with the cause.
class IpcReader {
 public:
  static absl::StatusOr<IpcReader> Open(std::unique_ptr<IpcMessages> messages,
                                        IpcBodies bodies = IpcBodies::kStable,
                                        MemoryBudget* memory = nullptr);

  // Dictionaries serve as labels, so their values appear as LargeUtf8, with nulls as empty text.
  const ArrowField& schema() const { return schema_.root; }

  // Empty at the end. The batch lives as long as its message's body, but its dictionaries only
  // until the next call. The schema must have passed TableLayout::Of() or CheckColumnTypes().
  absl::StatusOr<std::optional<IpcBatch>> Next();

 private:
  struct Dictionary {
    ArrowType stored_type;
    uint64_t version = 0;
    Buffer<int64_t> offsets;
    ByteBuffer text;

    size_t bytes() const { return offsets.size() * sizeof(int64_t) + text.size(); }
  };

  absl::Status ReadDictionary(const IpcMessages::Framed& framed);
  void AttachDictionaries(ArrayView& batch) const;

  std::unique_ptr<IpcMessages> messages_;
  IpcBodies bodies_ = IpcBodies::kStable;
  IpcSchema schema_;
  std::map<int64_t, Dictionary> dictionaries_;
  size_t dictionary_bytes_ = 0;
  MemoryBudget* memory_ = nullptr;
  MemoryReservation dictionary_reservation_;
};

}  // namespace millrace::arrow
