#pragma once

#include <array>
#include <thread>

#include "base/buffer.h"
#include "base/byte_stream.h"
#include "base/mutex.h"

namespace millrace::api {

// Writes to another sink on a thread of its own, so that making bytes and sending them overlap. It
// holds a few buffers, and starts its thread only when the first is full. An error of that sink
// comes back from a later call.
class BackgroundSink final : public ByteSink {
 public:
  static constexpr size_t kBufferBytes = 256 << 10;

  // `out` must outlive this, and nothing else may use it meanwhile.
  explicit BackgroundSink(ByteSink& out) : out_(out) {}
  // Waits for a write under way, and drops the rest.
  ~BackgroundSink() override;

  absl::Status Write(std::string_view bytes) override;
  // Returns once all is written. It is the last call.
  absl::Status Finish();

 private:
  static constexpr size_t kBuffers = 8;

  absl::Status AwaitBacklog(size_t max_buffers) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WriteFilled();

  ByteSink& out_;
  std::array<ByteBuffer, kBuffers> buffers_;
  ByteBuffer* open_ = buffers_.data();  // The one that Write() is filling.
  Mutex mutex_;
  CondVar changed_;
  // Counts of buffers. Those from `written_` to `filled_` are the thread's.
  size_t filled_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t written_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_closing_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace millrace::api
