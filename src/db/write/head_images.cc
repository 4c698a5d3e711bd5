#include "db/write/head_images.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "base/atomic_max.h"
#include "base/bytes.h"
#include "base/crc32c.h"
#include "base/log.h"
#include "base/text.h"
#include "head/image_layout.h"
#include "io/files.h"

namespace millrace::db {
namespace {

constexpr io::FileFormat kImageFormat = {"MRHI", 1};
constexpr std::string_view kImageSuffix = ".image";
constexpr std::string_view kPartialImageName = "partial.image";

struct ImageName {
  Generation generation = 0;
  wal::WalPosition end;
};

std::string FormatImageName(const ImageName& name) {
  return Cat(name.generation, "-", name.end.segment, "-", name.end.offset, kImageSuffix);
}

std::optional<ImageName> ParseImageName(absl::string_view text) {
  text.remove_suffix(kImageSuffix.size());
  const std::vector<absl::string_view> parts = absl::StrSplit(text, '-');
  ImageName name;
  const bool is_valid = parts.size() == 3 && absl::SimpleAtoi(parts[0], &name.generation) &&
                        absl::SimpleAtoi(parts[1], &name.end.segment) &&
                        absl::SimpleAtoi(parts[2], &name.end.offset);
  return is_valid ? std::optional(name) : std::nullopt;
}

// All that must be the same for an image to be usable.
std::string ImageHeader(std::string_view store_id, Generation generation) {
  ByteBuffer header;
  kImageFormat.PutHeader(header);
  PutString(header, head::ImageLayout());
  PutString(header, store_id);
  PutFixed(header, generation);
  return std::string(header.view());
}

struct ImageCounts {
  uint64_t series;
  uint64_t records;
  uint64_t bytes;
  wal::WalPosition end;
};

// A section is its size, its bytes, and a checksum of the whole file up to there.
class ImageFileWriter {
 public:
  explicit ImageFileWriter(io::WritableFile& file) : file_(file) {}

  absl::Status Put(std::string_view bytes) {
    checksum_ = Crc32c(bytes, checksum_);
    return file_.Write(std::exchange(size_, size_ + bytes.size()), bytes);
  }

  absl::Status PutSection(const ImageCapture::Section& section,
                          absl::FunctionRef<absl::Status()> check) {
    MR_TRY(PutNumber<uint64_t>(section.bytes));
    for (size_t offset = 0; offset < section.bytes; offset += ImageCapture::kPieceBytes) {
      MR_TRY(check());
      piece_.resize(std::min(ImageCapture::kPieceBytes, section.bytes - offset));
      if (section.fill) section.fill(offset, {piece_.data(), piece_.size()});
      MR_TRY(Put(section.fill ? piece_.view() : section.copy.view().substr(offset, piece_.size())));
    }
    return PutNumber(checksum_);
  }

  uint64_t size() const { return size_; }

 private:
  template <typename T>
  absl::Status PutNumber(T number) {
    return Put({reinterpret_cast<const char*>(&number), sizeof(number)});
  }

  io::WritableFile& file_;
  uint64_t size_ = 0;
  uint32_t checksum_ = 0;
  ByteBuffer piece_;
};

class ImageFileReader final : public ImageReader {
 public:
  explicit ImageFileReader(const io::ReadableFile& file) : file_(file) {}

  // In pieces, so that the checksum finds them in the CPU's cache.
  void Get(std::span<char> out) {
    while (ok() && !out.empty()) {
      const std::span<char> piece = out.first(std::min(ImageCapture::kPieceBytes, out.size()));
      status_ = file_.Read(std::exchange(offset_, offset_ + piece.size()), piece);
      checksum_ = Crc32c({piece.data(), piece.size()}, checksum_);
      out = out.subspan(piece.size());
    }
  }

  size_t StartSection() override {
    section_bytes_ = GetNumber<uint64_t>();
    Require(section_bytes_ <= file_.size() - offset_);
    return ok() ? section_bytes_ : 0;
  }
  void ReadSection(std::span<char> out) override {
    Require(out.size() == section_bytes_);
    Get(out);
    const uint32_t expected = checksum_;
    Require(GetNumber<uint32_t>() == expected);
  }
  bool ok() const override { return status_.ok(); }
  const absl::Status& status() const { return status_; }

 private:
  template <typename T>
  T GetNumber() {
    T number = 0;
    Get({reinterpret_cast<char*>(&number), sizeof(number)});
    return number;
  }
  void Require(bool holds) {
    if (!holds) status_.Update(absl::DataLossError("it is incomplete or damaged"));
  }

  const io::ReadableFile& file_;
  uint64_t offset_ = 0;
  uint64_t section_bytes_ = 0;
  uint32_t checksum_ = 0;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HeadImages>> HeadImages::Open(io::FileSystem& fs,
                                                             std::string wal_dir,
                                                             std::string store_id,
                                                             wal::WalPosition wal_end) {
  auto images = std::make_unique<HeadImages>(fs, std::move(wal_dir), std::move(store_id));
  MR_ASSIGN(std::vector<io::DirEntry> entries, fs.List(images->dir_));
  std::erase_if(entries, [](const io::DirEntry& one) { return !one.name.ends_with(kImageSuffix); });
  // The largest image of a head is its newest.
  std::ranges::sort(entries, std::greater(), &io::DirEntry::size);
  const MutexLock lock(images->mutex_);
  for (const io::DirEntry& entry : entries) {
    const std::optional<ImageName> name = ParseImageName(entry.name);
    if (name && name->end <= wal_end &&
        images->files_.emplace(name->generation, File{entry.name, entry.size}).second) {
      images->disk_bytes_ += entry.size;
    } else {
      MR_TRY(fs.Remove(io::JoinPath(images->dir_, entry.name)));
    }
  }
  if (entries.size() > images->files_.size()) MR_TRY(fs.SyncDir(images->dir_));
  return images;
}

absl::StatusOr<LoggedHead> HeadImages::Read(Generation generation, const std::string& path) const {
  MR_ASSIGN(const auto file, fs_.OpenForReading(path));
  ImageFileReader image(*file);
  const std::string expected = ImageHeader(store_id_, generation);
  std::string header(expected.size(), '\0');
  image.Get(header);
  MR_TRY(image.status());
  if (header != expected)
    return absl::FailedPreconditionError("it is not from this version of Millrace and this store");
  ImageCounts counts = {};
  image.ReadValue(counts);
  auto head = std::make_shared<head::Head>();
  head->Restore(image);
  MR_TRY(image.status());
  return LoggedHead{.generation = generation,
                    .head = std::move(head),
                    .series = static_cast<SeriesId>(counts.series),
                    .records = counts.records,
                    .bytes = counts.bytes,
                    .imaged_bytes = counts.bytes,
                    .end = counts.end};
}

absl::StatusOr<std::optional<LoggedHead>> HeadImages::Load(Generation generation,
                                                           uint64_t max_bytes) {
  const MutexLock lock(mutex_);
  const auto found = files_.find(generation);
  if (found == files_.end()) return std::nullopt;
  const std::string path = io::JoinPath(dir_, found->second.name);
  absl::StatusOr<LoggedHead> read = found->second.bytes <= max_bytes
                                        ? Read(generation, path)
                                        : absl::OutOfRangeError("it exceeds --memory.limit");
  if (read.ok()) return *std::move(read);
  Log(LogLevel::kInfo, "replaying the WAL without the head's image",
      {{"path", path}, {"cause", read.status()}});
  MR_TRY(Remove(generation));
  MR_TRY(fs_.SyncDir(dir_));
  return std::nullopt;
}

absl::StatusOr<uint64_t> HeadImages::Write(const CapturedHead& captured,
                                           const std::string& path) const {
  const LoggedHead& logged = captured.logged;
  const auto check_wanted = [&] {
    return logged.generation >= first_wanted_ ? absl::OkStatus() : absl::CancelledError();
  };
  MR_TRY(check_wanted());
  MR_TRY(io::RemoveIfPresent(fs_, path));
  MR_ASSIGN(const auto file, fs_.Create(path));
  ImageFileWriter out(*file);
  MR_TRY(out.Put(ImageHeader(store_id_, logged.generation)));
  ImageCapture counts;
  counts.CopyValue(ImageCounts{logged.series, logged.records, logged.bytes, logged.end});
  MR_TRY(out.PutSection(counts.sections().front(), check_wanted));
  for (const ImageCapture::Section& section : captured.image.sections())
    MR_TRY(out.PutSection(section, check_wanted));
  return out.size();
}

// Each image has a name of its own: ext4 starts writing a file out at once if it replaces another.
absl::Status HeadImages::Save(const CapturedHead& captured) {
  const Generation generation = captured.logged.generation;
  const std::string name = FormatImageName({generation, captured.logged.end});
  const std::string partial = io::JoinPath(dir_, kPartialImageName);
  const MutexLock lock(mutex_);
  needs_cleaning_ = true;
  const absl::StatusOr<uint64_t> bytes = Write(captured, partial);
  absl::Status status = bytes.status();
  if (status.ok()) status = Remove(generation);
  if (status.ok()) status = fs_.Rename(partial, io::JoinPath(dir_, name));
  if (!status.ok()) {
    io::RemoveIfPresent(fs_, partial).IgnoreError();
    return absl::IsCancelled(status) ? absl::OkStatus() : status;
  }
  files_[generation] = {name, *bytes};
  disk_bytes_ += *bytes;
  return absl::OkStatus();
}

absl::Status HeadImages::Remove(Generation generation) {
  const auto found = files_.find(generation);
  if (found == files_.end()) return absl::OkStatus();
  needs_cleaning_ = true;
  MR_TRY(io::RemoveIfPresent(fs_, io::JoinPath(dir_, found->second.name)));
  disk_bytes_ -= found->second.bytes;
  files_.erase(found);
  return absl::OkStatus();
}

absl::Status HeadImages::RemoveBefore(Generation generation) {
  RaiseTo(first_wanted_, generation);
  const MutexLock lock(mutex_);
  while (!files_.empty() && files_.begin()->first < generation)
    MR_TRY(Remove(files_.begin()->first));
  if (!needs_cleaning_) return absl::OkStatus();
  MR_TRY(io::RemoveIfPresent(fs_, io::JoinPath(dir_, kPartialImageName)));
  MR_TRY(fs_.SyncDir(dir_));
  needs_cleaning_ = false;
  return absl::OkStatus();
}

}  // namespace millrace::db
