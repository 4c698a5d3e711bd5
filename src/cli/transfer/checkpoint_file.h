#pragma once

#include <array>
#include <chrono>
#include <map>
#include <string>
#include <string_view>

#include "io/file_system.h"

namespace millrace::cli {

// Records how far an import has come, so that it can resume. Each part of the import, such as a
// block, has a mark, and the server has stored everything before that mark. If the file cannot be
// written, the import warns once and continues.
class CheckpointFile {
 public:
  struct Mark {
    std::array<uint64_t, 2> next = {};  // A position, whose meaning depends on the importer.
    bool is_done = false;
  };

  // `job` is one line that identifies the import. Its file is in `dir`, or in the user's state
  // directory if `dir` is empty. `fs` must outlive the object. A dry run neither reads nor writes
  // the file.
  CheckpointFile(io::FileSystem& fs, std::string dir, std::string job, bool dry_run);

  // Loads an intact checkpoint, and prints a notice. Removes one that was made for another
  // `server_run`. Call this once, before any other method.
  void Load(std::string_view server_run);

  bool Has(const std::string& part) const { return marks_.contains(part); }
  Mark Get(const std::string& part) const;
  // Saves the marks about once a second.
  void Set(const std::string& part, Mark mark);
  // Sets a mark that is saved only with those of a later Set().
  void SetUnsaved(const std::string& part, Mark mark);
  // Drops the marks and the file.
  void Forget();
  // Removes the file if the import is complete, and otherwise saves it.
  void Close(bool is_complete);

 private:
  std::string path() const;
  // Atomic and durable.
  absl::Status Save() const;
  void WarnOnce(const absl::Status& saved);

  io::FileSystem& fs_;
  const std::string dir_;
  std::string job_;  // Load() adds the server's run.
  const std::string name_;
  const bool dry_run_;
  std::map<std::string, Mark> marks_;
  std::chrono::steady_clock::time_point last_save_ = std::chrono::steady_clock::now();
  bool has_warned_ = false;
};

}  // namespace millrace::cli
