#pragma once

#include <array>
#include <thread>

#include "base/buffer.h"
#include "base/byte_stream.h"
#include "base/mutex.h"

namespace millrace::api {

// Writes to another sink on a background thread, so that producing bytes and sending them overlap.
// It holds a few buffers, and starts the thread only when the first is full. An error from that
// sink is returned by a later call.
class BackgroundSink final : public ByteSink {
 public:
  static constexpr size_t kBufferBytes = 256 << 10;

  // `out` must outlive this, and nothing else may use it meanwhile.
  explicit BackgroundSink(ByteSink& out) : out_(out) {}
  // Waits for the write in progress, and discards the remaining buffers.
  ~BackgroundSink() override;

  absl::Status Write(std::string_view bytes) override;
  // Returns once everything is written. No call may follow.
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
  // Running counts of buffers. Those from `written_` up to `filled_` belong to the background
  // thread.
  size_t filled_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t written_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_closing_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace millrace::api
