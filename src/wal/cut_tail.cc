#include "wal/cut_tail.h"

#include "base/crc32c.h"
#include "base/log.h"
#include "base/text.h"
#include "io/files.h"

namespace millrace::wal {

absl::Status SaveCutTail(io::FileSystem& fs, std::string_view dir, const WalDamage& tail) {
  MR_ASSIGN(const auto segment, fs.OpenForReading(tail.path));
  std::string bytes(tail.bytes, '\0');
  MR_TRY(segment->Read(tail.offset, bytes));
  const std::string name = Cat(tail.path.substr(tail.path.rfind('/') + 1), "-", tail.offset, "-",
                               absl::Hex(Crc32c(bytes), absl::kZeroPad8), kCutTailSuffix);
  const absl::Status saved = io::ReplaceFile(fs, dir, name, bytes);
  if (!absl::IsResourceExhausted(saved)) MR_TRY(saved);
  Log(LogLevel::kWarn,
      "cutting off the end of the WAL. Either a crash tore a write that was never acknowledged, or "
      "the disk damaged the last acknowledged one, which is then lost",
      {{"file", tail.path},
       {"offset", tail.offset},
       {"bytes", tail.bytes},
       {"copy", saved.ok() ? name : "none, since the disk is full"}});
  return absl::OkStatus();
}

}  // namespace millrace::wal
