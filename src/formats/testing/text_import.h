#pragma once

// Runs a reader of text, and describes what came of it.

#include <string>
#include <string_view>
#include <vector>

#include "storage/testing/model_store.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

// Records what an import wrote. It accepts floats at any time.
struct TextImport final : storage::Appender {
  TextImport(storage::ImportReader read, std::string_view text,
             const storage::ImportOptions& options = {});

  void Write(storage::WriteBatch& batch, Done done) override;
  // The samples, then the rejections, then the error.
  std::string Outcome() const;

  storage::ModelStore store;
  absl::Status status;
  storage::ImportReport report;
};

struct TextCase {
  std::string text;
  std::string outcome;  // Matched in full if it ends in "; ", else as a substring.
  storage::ImportOptions options = {.metric = "m"};
};

void ExpectOutcomes(storage::ImportReader read, const std::vector<TextCase>& cases);

}  // namespace millrace::formats
