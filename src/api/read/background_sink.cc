#include "api/read/background_sink.h"

namespace millrace::api {

BackgroundSink::~BackgroundSink() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

absl::Status BackgroundSink::Write(std::string_view bytes) {
  while (true) {
    ByteBuffer& open = open_buffer();
    const std::string_view part = bytes.substr(0, kBufferBytes - open.size());
    open.append(part);
    bytes.remove_prefix(part.size());
    if (open.size() < kBufferBytes) return absl::OkStatus();

    if (!thread_.joinable()) thread_ = std::thread([this] { WriteFilled(); });
    std::unique_lock lock(mutex_);
    ++filled_;
    changed_.notify_all();
    // Waiting for half of the buffers, not for one, saves most switches between the threads.
    MR_TRY(AwaitBacklog(filled_ - written_ == kBuffers ? kBuffers / 2 : kBuffers, lock));
    open_buffer().clear();
  }
}

absl::Status BackgroundSink::Finish() {
  std::unique_lock lock(mutex_);
  MR_TRY(AwaitBacklog(0, lock));
  return open_buffer().empty() ? absl::OkStatus() : out_.Write(open_buffer().view());
}

absl::Status BackgroundSink::AwaitBacklog(size_t most, std::unique_lock<std::mutex>& lock) {
  changed_.wait(lock, [&] { return !status_.ok() || filled_ - written_ <= most; });
  return status_;
}

void BackgroundSink::WriteFilled() {
  std::unique_lock lock(mutex_);
  while (status_.ok()) {
    changed_.wait(lock, [this] { return is_closing_ || written_ < filled_; });
    if (is_closing_) return;
    const std::string_view bytes = buffers_[written_ % kBuffers].view();
    lock.unlock();
    absl::Status status = out_.Write(bytes);
    lock.lock();
    status_ = std::move(status);
    ++written_;
    if (!status_.ok() || filled_ - written_ <= kBuffers / 2) changed_.notify_all();
  }
}

}  // namespace millrace::api
