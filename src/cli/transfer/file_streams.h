#pragma once

// The files that import reads and export writes. They may be pipes, and "-" is standard input or
// output.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/byte_stream.h"

namespace millrace::cli {

class InputFile final : public ByteSource {
 public:
  // `on_read` gets the size of each piece that is read.
  static absl::StatusOr<std::unique_ptr<InputFile>> Open(const std::string& path,
                                                         std::function<void(size_t)> on_read);
  InputFile(int file, std::function<void(size_t)> on_read)
      : file_(file), on_read_(std::move(on_read)) {}
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile() override;

  absl::StatusOr<size_t> Read(std::span<char> out) override;

 private:
  const int file_;
  const std::function<void(size_t)> on_read_;
};

// Writes PATH.PID.partial, which only Commit() renames to PATH. Otherwise it is removed, and a file
// that was at PATH stays.
class OutputFile final : public ByteSink {
 public:
  static absl::StatusOr<std::unique_ptr<OutputFile>> Open(const std::string& path);
  OutputFile(int file, std::string path, std::string partial_path)
      : file_(file), path_(std::move(path)), partial_path_(std::move(partial_path)) {}
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile() override;

  absl::Status Write(std::string_view bytes) override;
  absl::Status Commit();

 private:
  absl::Status WriteError() const;

  const int file_;
  const std::string path_;
  std::string partial_path_;  // Empty for a pipe or a device, which is written in place.
};

}  // namespace millrace::cli
