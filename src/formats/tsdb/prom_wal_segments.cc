#include "formats/tsdb/prom_wal_segments.h"

#include <charconv>
#include <map>

#include "base/crc32c.h"
#include "base/text.h"
#include "io/files.h"
#include "remote/write/decompressor.h"

namespace millrace::formats {
namespace {

constexpr size_t kWalPageBytes = 32 << 10;
constexpr size_t kMaxWalRecordBytes = 256 << 20;

// The names in `entries` that are `prefix` and a number, by that number.
std::map<uint64_t, std::string> NumberedEntries(const std::vector<io::DirEntry>& entries,
                                                std::string_view prefix) {
  std::map<uint64_t, std::string> names;
  for (const io::DirEntry& entry : entries) {
    if (!entry.name.starts_with(prefix)) continue;
    const char* const end = entry.name.data() + entry.name.size();
    uint64_t number = 0;
    const auto [stop, error] = std::from_chars(entry.name.data() + prefix.size(), end, number);
    if (error == std::errc() && stop == end) names[number] = entry.name;
  }
  return names;
}

// Joins the fragments in a segment's pages into records.
class WalPageReader {
 public:
  WalPageReader(PromWalSegments::VisitRecord visit, PromWalSegments::NoteDamage note)
      : visit_(visit), note_(note) {}

  absl::Status ReadSegment(const std::string& path, const io::ReadableFile& file, bool is_newest) {
    path_ = path;
    state_ = State::kBetweenRecords;
    std::string page;
    for (uint64_t start = 0; start < file.size(); start += kWalPageBytes) {
      page.resize(std::min<uint64_t>(kWalPageBytes, file.size() - start));
      if (const absl::Status read = file.Read(start, page); read.ok()) {
        MR_TRY(ReadPage(page, start));
      } else {
        Damaged(start, std::string(read.message()));
      }
    }
    if (state_ == State::kInRecord && !is_newest) Damaged(file.size(), "it ends within a record");
    passed_ += file.size();
    return absl::OkStatus();
  }

 private:
  enum class State { kBetweenRecords, kInRecord, kAfterDamage };
  enum Fragment { kPadding, kWhole, kFirst, kMiddle, kLast };
  static constexpr uint8_t kFragmentBits = 7;
  static constexpr uint8_t kSnappyFlag = 8;
  static constexpr uint8_t kZstdFlag = 16;

  void Damaged(uint64_t offset, std::string_view cause) {
    state_ = State::kAfterDamage;
    note_(absl::DataLossError(Cat(path_, " is damaged at byte ", offset, ": ", cause)));
  }

  // No fragment crosses pages, so damage costs at most the rest of its page.
  absl::Status ReadPage(std::string_view page, uint64_t start) {
    for (ByteReader in(page); in.rest().find_first_not_of('\0') != std::string_view::npos;) {
      const uint64_t offset = start + page.size() - in.remaining();
      const auto flags = in.Fixed<uint8_t>();
      const uint16_t size = __builtin_bswap16(in.Fixed<uint16_t>());
      const uint32_t checksum = __builtin_bswap32(in.Fixed<uint32_t>());
      const uint64_t end = start + page.size() - in.remaining() + size;
      const std::string_view bytes = in.Bytes(size);
      const int fragment = flags & kFragmentBits;
      if (fragment == kPadding || fragment > kLast || end > start + kWalPageBytes ||
          (!in.ok() && page.size() == kWalPageBytes)) {
        Damaged(offset, "a record's header is broken");
        break;
      }
      if (!in.ok()) {
        state_ = State::kInRecord;
        break;
      }
      if (Crc32c(bytes) != checksum) {
        Damaged(offset, "the checksum does not match");
        break;
      }
      MR_TRY(AddFragment(flags, bytes, offset));
    }
    return absl::OkStatus();
  }

  absl::Status AddFragment(uint8_t flags, std::string_view bytes, uint64_t offset) {
    const int fragment = flags & kFragmentBits;
    const bool starts = fragment == kWhole || fragment == kFirst;
    if (state_ == (starts ? State::kInRecord : State::kBetweenRecords))
      Damaged(offset, "a part of a record is missing");
    if (starts) {
      state_ = State::kInRecord;
      record_.clear();
    }
    if (record_.size() + bytes.size() > kMaxWalRecordBytes && state_ == State::kInRecord)
      Damaged(offset, Cat("a record is over ", kMaxWalRecordBytes, " bytes"));
    if (state_ != State::kInRecord) return absl::OkStatus();
    record_ += bytes;
    if (fragment == kFirst || fragment == kMiddle) return absl::OkStatus();

    state_ = State::kBetweenRecords;
    absl::StatusOr<std::string_view> record = std::string_view(record_);
    if ((flags & kSnappyFlag) != 0) {
      record = decompressor_.Snappy(record_);
    } else if ((flags & kZstdFlag) != 0) {
      record = decompressor_.Zstd(record_);
    }
    absl::Status read = record.ok() ? visit_(*record, passed_ + offset) : record.status();
    if (read.ok() || (record.ok() && !absl::IsDataLoss(read))) return read;
    Damaged(offset, std::string(read.message()));
    return absl::OkStatus();
  }

  const PromWalSegments::VisitRecord visit_;
  const PromWalSegments::NoteDamage note_;
  remote::Decompressor decompressor_{kMaxWalRecordBytes, "a record of a WAL"};
  std::string_view path_;
  uint64_t passed_ = 0;  // The bytes of earlier segments.
  State state_ = State::kBetweenRecords;
  std::string record_;
};

}  // namespace

absl::StatusOr<PromWalSegments> PromWalSegments::Open(io::FileSystem& fs, const std::string& dir) {
  PromWalSegments log;
  MR_ASSIGN(const std::vector<io::DirEntry> entries, io::ListIfPresent(fs, dir));
  // A checkpoint stands for the segments up to its number.
  const std::map<uint64_t, std::string> checkpoints = NumberedEntries(entries, "checkpoint.");
  std::optional<uint64_t> next;
  if (!checkpoints.empty()) {
    MR_TRY(log.AddSegments(fs, io::JoinPath(dir, checkpoints.rbegin()->second), std::nullopt));
    next = checkpoints.rbegin()->first + 1;
  }
  if (!entries.empty()) MR_TRY(log.AddSegments(fs, dir, next));
  if (log.segments_.empty() && !entries.empty())
    return absl::InvalidArgumentError(Cat(Quote(dir), " is not a log of Prometheus"));
  return log;
}

absl::Status PromWalSegments::AddSegments(io::FileSystem& fs, const std::string& dir,
                                          std::optional<uint64_t> next) {
  MR_ASSIGN(const std::vector<io::DirEntry> entries, fs.List(dir));
  for (const auto& [number, name] : NumberedEntries(entries, "")) {
    if (number < next.value_or(0)) continue;
    if (next.has_value() && number > *next)
      segments_.push_back({io::JoinPath(dir, Cat(absl::Dec(*next, absl::kZeroPad8))), nullptr});
    Segment& segment = segments_.emplace_back(Segment{io::JoinPath(dir, name), nullptr});
    MR_ASSIGN(segment.file, fs.OpenForReading(segment.path));
    next = number + 1;
  }
  return absl::OkStatus();
}

uint64_t PromWalSegments::bytes() const {
  uint64_t sum = 0;
  for (const Segment& segment : segments_) sum += segment.file ? segment.file->size() : 0;
  return sum;
}

absl::Status PromWalSegments::Read(VisitRecord visit, NoteDamage note) const {
  WalPageReader reader(visit, note);
  for (const Segment& segment : segments_) {
    if (segment.file == nullptr) {
      note(absl::DataLossError(Cat(segment.path, " is missing")));
    } else {
      MR_TRY(reader.ReadSegment(segment.path, *segment.file, &segment == &segments_.back()));
    }
  }
  return absl::OkStatus();
}

}  // namespace millrace::formats
