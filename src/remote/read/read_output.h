#pragma once

#include "base/buffer.h"
#include "remote/read/read_handler.h"

namespace millrace::remote {

// Buffers and splits a reply, so that each write is large enough to be worth a system call and
// small enough not to block for long.
class ReplyOutput {
 public:
  static constexpr size_t kMinWriteBytes = 64 << 10;  // Except for the last.
  static constexpr size_t kMaxWriteBytes = 1 << 20;

  explicit ReplyOutput(ReplyWriter write) : write_(write) {}

  absl::Status Write(std::string_view bytes) {
    while (!bytes.empty()) {
      const bool direct = held_.empty() && bytes.size() >= kMinWriteBytes;
      const std::string_view part =
          bytes.substr(0, direct ? kMaxWriteBytes : kMinWriteBytes - held_.size());
      bytes.remove_prefix(part.size());
      if (direct) {
        MR_TRY(write_(part));
      } else {
        held_.append(part);
        if (held_.size() == kMinWriteBytes) MR_TRY(Flush());
      }
    }
    return absl::OkStatus();
  }

  absl::Status Flush() {
    if (!held_.empty()) MR_TRY(write_(held_.view()));
    held_.clear();
    return absl::OkStatus();
  }

 private:
  ReplyWriter write_;
  ByteBuffer held_;
};

// AnswerRead() for a reply of samples, in read_samples.cc. A snappy block starts with its decoded
// length, so the whole reply is held in memory, compressed, before any of it is written.
absl::Status SendSamples(const storage::Queryable& source, const ReadRequest& request,
                         const ReadLimits& limits, const storage::ReadContext& context,
                         Executor& workers, ReplyOutput& output);

// AnswerRead() for a streamed reply, in read_stream.cc. However large the reply, it holds one frame
// of any size, plus about a megabyte for each of the few runs of series that are encoded ahead.
absl::Status SendChunks(const storage::Queryable& source, const ReadRequest& request,
                        const ReadLimits& limits, const storage::ReadContext& context,
                        Executor& workers, ReplyOutput& output);

}  // namespace millrace::remote
