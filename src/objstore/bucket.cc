#include "objstore/bucket.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "base/text.h"

namespace millrace::objstore {
namespace {

class BytesAsFile final : public io::ReadableFile {
 public:
  explicit BytesAsFile(std::string_view bytes) : bytes_(bytes) {}

  uint64_t size() const override { return bytes_.size(); }
  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    MR_CHECK(bytes_.copy(out.data(), out.size(), offset) == out.size());
    return absl::OkStatus();
  }

 private:
  const std::string_view bytes_;
};

// A prefix is valid if a key can start with it.
absl::Status CheckKeyPrefix(std::string_view prefix) { return CheckKey(Cat(prefix, "x")); }

const absl::Status& ErrorOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& ErrorOf(const absl::StatusOr<T>& result) {
  return result.status();
}

}  // namespace

absl::Status CallContext::Check() const {
  if (cancelled != nullptr && *cancelled) return absl::CancelledError("cancelled");
  if (std::chrono::steady_clock::now() < deadline) return absl::OkStatus();
  return absl::DeadlineExceededError("the bucket did not answer in time");
}

absl::Status CheckKey(std::string_view key) {
  bool is_valid = IsValidUtf8(key) && std::ranges::none_of(key, absl::ascii_iscntrl);
  for (const absl::string_view name : absl::StrSplit(ToAbsl(key), '/'))
    is_valid = is_valid && !name.empty() && name.front() != '.';
  if (is_valid) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "no name in a path may be empty, start with a dot or hold a control character");
}

absl::Status Bucket::EndsBefore(ByteRange range) {
  return absl::DataLossError(
      Cat("the object is shorter than ", range.offset + range.size, " bytes"));
}

template <typename Call>
auto Bucket::Checked(std::string_view verb, std::string_view key, const absl::Status& valid,
                     const CallContext& context, Call call) const {
  using Result = decltype(call());
  const absl::Status allowed = valid.ok() ? context.Check() : valid;
  Result result = allowed.ok() ? call() : Result(allowed);
  if (result.ok()) return result;
  return Result(Annotate(ErrorOf(result), Cat("cannot ", verb, " ", name_, "/", key)));
}

absl::Status Bucket::PutFile(std::string_view key, const io::ReadableFile& file,
                             const CallContext& context) {
  return Checked("write", key, CheckKey(key), context, [&] { return DoPut(key, file, context); });
}

absl::Status Bucket::Put(std::string_view key, std::string_view bytes, const CallContext& context) {
  return PutFile(key, BytesAsFile(bytes), context);
}

absl::StatusOr<std::string> Bucket::Get(std::string_view key, const CallContext& context) {
  return Checked("read", key, CheckKey(key), context, [&] { return DoGet(key, {}, context); });
}

absl::StatusOr<std::string> Bucket::GetRange(std::string_view key, uint64_t offset, uint64_t size,
                                             const CallContext& context) {
  MR_CHECK(size > 0);
  return Checked("read", key, CheckKey(key), context, [&] {
    return DoGet(key, {offset, size}, context);
  });
}

absl::StatusOr<std::vector<ObjectInfo>> Bucket::List(std::string_view prefix,
                                                     const CallContext& context) {
  return ListFirst(prefix, SIZE_MAX, context);
}

absl::StatusOr<std::vector<ObjectInfo>> Bucket::ListFirst(std::string_view prefix, size_t count,
                                                          const CallContext& context) {
  auto objects = Checked("list", prefix, CheckKeyPrefix(prefix), context,
                         [&] { return DoListFirst(prefix, count, context); });
  if (!objects.ok()) return objects;
  // Consoles make an empty object with a slash at its end for each folder.
  std::erase_if(*objects, [](const ObjectInfo& object) { return !CheckKey(object.key).ok(); });
  std::ranges::sort(*objects, {}, &ObjectInfo::key);
  objects->resize(std::min(count, objects->size()));
  return objects;
}

absl::Status Bucket::Delete(std::string_view key, const CallContext& context) {
  return Checked("delete", key, CheckKey(key), context, [&] { return DoDelete(key, context); });
}

absl::Status Bucket::AbortUploads(std::string_view prefix, const CallContext& context) {
  return Checked("abort the unfinished uploads of", prefix, CheckKeyPrefix(prefix), context,
                 [&] { return DoAbortUploads(prefix, context); });
}

}  // namespace millrace::objstore
