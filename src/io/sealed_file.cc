#include "io/sealed_file.h"

#include "base/bytes.h"
#include "base/crc32c.h"
#include "base/text.h"

namespace millrace::io {

absl::Status WriteSealed(FileSystem& fs, std::string_view dir, std::string_view name,
                         const FileFormat& format, std::string_view contents) {
  ByteBuffer file;
  format.PutHeader(file);
  file.append(contents);
  PutFixed(file, Crc32c(file.view()));
  return ReplaceFile(fs, dir, name, file.view());
}

absl::StatusOr<std::string> ReadSealed(FileSystem& fs, std::string_view path,
                                       const FileFormat& format) {
  MR_ASSIGN(const std::string file, ReadFile(fs, path));
  const auto damaged = [path] { return absl::DataLossError(Cat(path, " is damaged")); };
  if (file.size() < FileFormat::kHeaderBytes + sizeof(uint32_t)) return damaged();
  const std::string_view covered(file.data(), file.size() - sizeof(uint32_t));
  if (Crc32c(covered) != Load<uint32_t>(file.data() + covered.size())) return damaged();
  MR_TRY(format.CheckHeader(file, path));
  return std::string(covered.substr(FileFormat::kHeaderBytes));
}

}  // namespace millrace::io
