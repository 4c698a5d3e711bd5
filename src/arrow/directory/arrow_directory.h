#pragma once

#include <memory>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "storage/read.h"

namespace millrace::arrow {

// Serves the Arrow files in and below one directory, mapped and read in place. Thread-safe.
class ArrowDirectory {
 public:
  // Reads only each file's schema; a file is indexed when a selection first needs it. An error
  // names the file that cannot be served.
  static absl::StatusOr<std::unique_ptr<ArrowDirectory>> Open(const std::string& dir);

  ArrowDirectory();
  ~ArrowDirectory();

  size_t file_count() const { return files_.size(); }
  // Gives `visit` each file's only metric, or an empty text if it may have any, and a text that
  // changes when the file does.
  void ForEachFile(
      absl::FunctionRef<void(std::string_view metric, std::string version)> visit) const;

  // Merges the files' series with those of `stored`, whose sample wins where both have one. This
  // directory and `stored` must outlive the result and its series sets.
  std::unique_ptr<storage::Queryable> Beside(const storage::Queryable& stored) const;

 private:
  class File;
  class Joined;

  absl::Status AddFiles(const std::string& dir, std::vector<std::string>& skipped);

  std::vector<std::unique_ptr<File>> files_;  // By path, and a later one wins.
};

}  // namespace millrace::arrow
