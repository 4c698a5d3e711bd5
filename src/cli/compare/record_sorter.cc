#include "cli/compare/record_sorter.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <functional>

#include "base/bytes.h"
#include "base/text.h"

namespace millrace::cli {
namespace {

absl::Status TemporaryFileError(std::error_code error = {errno, std::generic_category()}) {
  return absl::FailedPreconditionError(
      Cat("cannot use a temporary file (set TMPDIR, or a shorter --window): ", error.message()));
}

bool WriteSized(std::string_view bytes, FILE* file) {
  const size_t size = bytes.size();
  return std::fwrite(&size, sizeof(size), 1, file) == 1 &&
         std::fwrite(bytes.data(), 1, size, file) == size;
}

bool ReadSized(FILE* file, std::string& bytes) {
  size_t size = 0;
  if (std::fread(&size, sizeof(size), 1, file) != 1) return false;
  bytes.resize(size);
  return std::fread(bytes.data(), 1, size, file) == size;
}

}  // namespace

absl::Status RecordSorter::Add(std::string_view key, std::string_view value) {
  starts_.push_back(held_.size());
  PutString(held_, key);
  PutString(held_, value);
  return held_.size() + starts_.size() * sizeof(size_t) < memory_bytes_ ? absl::OkStatus()
                                                                        : Spill();
}

void RecordSorter::SortHeld() {
  std::ranges::stable_sort(starts_, {}, [this](size_t start) {
    return ByteReader(held_.view().substr(start)).String();
  });
}

absl::Status RecordSorter::Spill() {
  std::error_code error;
  std::string path = std::filesystem::temp_directory_path(error) / "millrace-compare-XXXXXX";
  if (error) return TemporaryFileError(error);
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0 || unlink(path.c_str()) != 0) return TemporaryFileError();
  Run& run = runs_.emplace_back();
  run.file.reset(fdopen(descriptor, "w+"));
  if (run.file == nullptr) return TemporaryFileError();
  run.left = starts_.size();

  SortHeld();
  for (const size_t start : starts_) {
    ByteReader in(held_.view().substr(start));
    const std::string_view key = in.String();
    if (!WriteSized(key, run.file.get()) || !WriteSized(in.String(), run.file.get()))
      return TemporaryFileError();
  }
  held_.clear();
  starts_.clear();
  return std::fseek(run.file.get(), 0, SEEK_SET) == 0 ? absl::OkStatus() : TemporaryFileError();
}

absl::Status RecordSorter::Sort() {
  SortHeld();
  runs_.emplace_back().left = starts_.size();
  for (size_t run = 0; run < runs_.size(); ++run) MR_TRY(Advance(run));
  return absl::OkStatus();
}

bool RecordSorter::IsLater(size_t a, size_t b) const {
  return std::tie(runs_[a].key, a) > std::tie(runs_[b].key, b);
}

absl::Status RecordSorter::Advance(size_t number) {
  Run& run = runs_[number];
  if (run.left == 0) return absl::OkStatus();
  if (run.file == nullptr) {
    ByteReader in(held_.view().substr(starts_[starts_.size() - run.left]));
    run.key = in.String();
    run.value = in.String();
  } else if (!ReadSized(run.file.get(), run.key) || !ReadSized(run.file.get(), run.value)) {
    return TemporaryFileError();
  }
  --run.left;
  heap_.push_back(number);
  std::ranges::push_heap(heap_, std::bind_front(&RecordSorter::IsLater, this));
  return absl::OkStatus();
}

absl::Status RecordSorter::Next() {
  std::ranges::pop_heap(heap_, std::bind_front(&RecordSorter::IsLater, this));
  const size_t run = heap_.back();
  heap_.pop_back();
  return Advance(run);
}

}  // namespace millrace::cli
