#pragma once

// Moves samples into the product's own stores, to compare those with the model.

#include <memory>
#include <string>

#include "head/head.h"
#include "io/file_system.h"
#include "storage/batch_builder.h"
#include "storage/testing/model_store.h"

namespace millrace {

void AddToBatch(const storage::ModelStore& store, storage::BatchBuilder& builder);

// Does to `batch` what a write does, and returns its log record. InvalidArgument is a broken one.
absl::StatusOr<std::string> ApplyToHead(storage::WriteBatch& batch, head::Head& head);

std::shared_ptr<head::Head> HeadWith(const storage::ModelStore& store);

absl::Status WriteBlockOf(const storage::Queryable& source, io::FileSystem& fs,
                          const std::string& path);
std::shared_ptr<const storage::Queryable> BlockWith(const storage::Queryable& source,
                                                    io::FileSystem& fs, const std::string& path);

}  // namespace millrace
