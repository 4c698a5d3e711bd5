#pragma once

#include <map>
#include <string>
#include <string_view>

#include "formats/prom_block_framer.h"
#include "io/file_system.h"

namespace millrace {

// How far an import of blocks has come: the server has stored all before each block's mark.
class ResumeFile {
 public:
  struct Mark {
    PromBlockPosition next;
    bool is_done = false;
  };

  // `job` is one line that tells this import from any other. Reads the job's file in `dir`, if it
  // has an intact one. `fs` must outlive the object.
  ResumeFile(FileSystem& fs, std::string dir, std::string job);

  std::string path() const;
  bool empty() const { return marks_.empty(); }

  Mark Get(const std::string& ulid) const;
  void Set(const std::string& ulid, Mark mark) { marks_[ulid] = mark; }

  // Atomic and durable.
  absl::Status Save() const;
  absl::Status Remove() const;

 private:
  FileSystem& fs_;
  const std::string dir_;
  const std::string job_;
  const std::string name_;
  std::map<std::string, Mark> marks_;
};

}  // namespace millrace
