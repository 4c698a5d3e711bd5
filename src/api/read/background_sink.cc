#include "api/read/background_sink.h"

namespace millrace::api {

BackgroundSink::~BackgroundSink() {
  {
    const MutexLock lock(mutex_);
    is_closing_ = true;
  }
  changed_.NotifyAll();
  if (thread_.joinable()) thread_.join();
}

absl::Status BackgroundSink::Write(std::string_view bytes) {
  while (true) {
    const std::string_view part = bytes.substr(0, kBufferBytes - open_->size());
    open_->append(part);
    bytes.remove_prefix(part.size());
    if (open_->size() < kBufferBytes) return absl::OkStatus();

    if (!thread_.joinable()) thread_ = std::thread([this] { WriteFilled(); });
    const MutexLock lock(mutex_);
    ++filled_;
    changed_.NotifyAll();
    // Waiting for half of the buffers, not for one, saves most switches between the threads.
    MR_TRY(AwaitBacklog(filled_ - written_ == kBuffers ? kBuffers / 2 : kBuffers));
    open_ = &buffers_[filled_ % kBuffers];
    open_->clear();
  }
}

absl::Status BackgroundSink::Finish() {
  const MutexLock lock(mutex_);
  MR_TRY(AwaitBacklog(0));
  return open_->empty() ? absl::OkStatus() : out_.Write(open_->view());
}

absl::Status BackgroundSink::AwaitBacklog(size_t max_buffers) {
  while (status_.ok() && filled_ - written_ > max_buffers) changed_.Wait(mutex_);
  return status_;
}

void BackgroundSink::WriteFilled() {
  const MutexLock lock(mutex_);
  while (status_.ok()) {
    while (!is_closing_ && written_ == filled_) changed_.Wait(mutex_);
    if (is_closing_) return;
    const std::string_view bytes = buffers_[written_ % kBuffers].view();
    mutex_.unlock();
    absl::Status status = out_.Write(bytes);
    mutex_.lock();
    status_ = std::move(status);
    ++written_;
    if (!status_.ok() || filled_ - written_ <= kBuffers / 2) changed_.NotifyAll();
  }
}

}  // namespace millrace::api
