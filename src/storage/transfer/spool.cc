#include "storage/transfer/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "base/text.h"

namespace millrace::storage {

Spool::~Spool() {
  if (file_ >= 0) close(file_);
}

absl::Status Spool::Append(std::string_view bytes) {
  constexpr size_t kMaxTailBytes = 1 << 20;
  tail_.append(bytes);
  return tail_.size() < kMaxTailBytes ? absl::OkStatus() : WriteTail();
}

absl::Status Spool::WriteTail() {
  if (file_ < 0) {
    const char* const usual = std::getenv("TMPDIR");
    if (dir_.empty()) dir_ = usual != nullptr ? usual : P_tmpdir;
    std::string path = dir_ + "/import-XXXXXX";
    file_ = mkostemp(path.data(), O_CLOEXEC);
    if (file_ < 0) return Error();
    unlink(path.c_str());
  }
  for (size_t done = 0; done < tail_.size();) {
    const ssize_t size = pwrite(file_, tail_.data() + done, tail_.size() - done,
                                static_cast<off_t>(file_bytes_ + done));
    if (size < 0) return Error();
    done += size;
  }
  file_bytes_ += tail_.size();
  tail_.clear();
  return absl::OkStatus();
}

absl::Status Spool::Read(uint64_t offset, size_t size, ByteBuffer& out) const {
  out.clear();
  if (offset >= file_bytes_) {
    out.append(tail_.view().substr(offset - file_bytes_, size));
    return absl::OkStatus();
  }
  const ssize_t read = pread(file_, out.Extend(size), size, static_cast<off_t>(offset));
  return std::cmp_equal(read, size) ? absl::OkStatus() : Error();
}

absl::Status Spool::Error() const {
  const int number = errno;
  return {number == ENOSPC ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          Cat("a temporary file in ", Quote(dir_), ": ", std::generic_category().message(number))};
}

}  // namespace millrace::storage
