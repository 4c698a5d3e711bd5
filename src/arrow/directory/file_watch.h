#pragma once

#include <memory>
#include <string>

#include "arrow/directory/mapped_file.h"
#include "storage/read.h"

namespace millrace::arrow {

// Keeps the bytes of a mapped file that has changed out of every answer.
struct FileWatch {
  // Returns DataLoss once the file is not as it was mapped.
  absl::Status Check() const;
  // `list`, whose samples are copied from the file, with a check after each batch. It borrows this.
  std::unique_ptr<storage::SeriesSet> Watch(std::unique_ptr<storage::SeriesSet> list) const;

  std::string path;
  std::unique_ptr<MappedFile> mapping;
};

}  // namespace millrace::arrow
