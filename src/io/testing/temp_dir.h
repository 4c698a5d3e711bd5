#pragma once

#include <cstdlib>
#include <string>

#include <gtest/gtest.h>

#include "io/files.h"

namespace millrace::io {

// A new directory on the real file system, removed with all in it.
class TempDir {
 public:
  TempDir() : path_(JoinPath(::testing::TempDir(), "millrace-XXXXXX")) {
    MR_CHECK(::mkdtemp(path_.data()) != nullptr);
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() { RemoveTree(PosixFileSystem(), path_).IgnoreError(); }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace millrace::io
