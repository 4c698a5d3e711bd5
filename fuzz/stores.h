#pragma once

// Moves samples into the product's own stores, to compare those with the model.

#include <memory>
#include <string>

#include "head/head.h"
#include "io/file_system.h"
#include "storage/batch_builder.h"
#include "storage/testing/model_store.h"

namespace millrace {

void AddToBatch(const ModelStore& store, BatchBuilder& builder);

// Does to `batch` what a write does, and returns its log record. InvalidArgument is a broken one.
absl::StatusOr<std::string> ApplyToHead(WriteBatch& batch, Head& head);

std::shared_ptr<Head> HeadWith(const ModelStore& store);

absl::Status WriteBlockOf(const Queryable& source, FileSystem& fs, const std::string& path);
std::shared_ptr<const Queryable> BlockWith(const Queryable& source, FileSystem& fs,
                                        const std::string& path);

}  // namespace millrace
