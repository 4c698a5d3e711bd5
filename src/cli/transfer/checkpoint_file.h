#pragma once

#include <array>
#include <chrono>
#include <map>
#include <string>
#include <string_view>

#include "io/file_system.h"

namespace millrace::cli {

// How far an import has come: the server has stored all before the mark of each of its parts.
// A note that cannot be written is worth one warning, and does not stop the import.
class CheckpointFile {
 public:
  struct Mark {
    std::array<uint64_t, 2> next = {};  // A place, as the kind of import counts them.
    bool is_done = false;
  };

  // `job` is one line that tells this import from any other. Its file is in `dir`, or in the user's
  // folder for state if that is empty. `fs` must outlive the object. A dry run neither reads nor
  // writes the file.
  CheckpointFile(io::FileSystem& fs, std::string dir, std::string job, bool dry_run);

  // Reads the file, and says so if it is intact. Removes one that is from another `server_run`.
  // Call this once, before the rest.
  void Load(std::string_view server_run);

  bool Has(const std::string& part) const { return marks_.contains(part); }
  Mark Get(const std::string& part) const;
  // Saves the marks about once a second.
  void Set(const std::string& part, Mark mark);
  // Drops the marks and the file.
  void Forget();
  // Removes the file if all is stored, and else saves it.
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
