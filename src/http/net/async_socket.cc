#include "http/net/async_socket.h"

#include <sys/socket.h>

#include <boost/asio/post.hpp>

namespace millrace::http {

void AsyncSocket::AwaitInput(std::shared_ptr<Owner> owner) {
  receiving_ = true;
  socket_.async_wait(Socket::wait_read,
                     [this, owner = std::move(owner)](boost::system::error_code error) {
                       receiving_ = false;
                       error ? owner->OnBroken() : owner->OnInput();
                     });
}

void AsyncSocket::Receive(std::shared_ptr<Owner> owner, ByteBuffer& into, size_t max_bytes) {
  receiving_ = true;
  if (const TlsSession* tls = channel_.tls()) {
    return ReceiveByTls(std::move(owner), into, max_bytes, tls->has_buffered_input());
  }
  socket_.async_read_some(boost::asio::buffer(into.Room(max_bytes), max_bytes),
                          [this, owner = std::move(owner), &into, max_bytes](
                              boost::system::error_code error, size_t size) {
                            if (is_open())
                              EndReceive(*owner, into, max_bytes, size, error.failed());
                          });
}

void AsyncSocket::ReceiveByTls(std::shared_ptr<Owner> owner, ByteBuffer& into, size_t max_bytes,
                               bool is_buffered) {
  auto read = [this, owner = std::move(owner), &into,
               max_bytes](boost::system::error_code error = {}) {
    if (!is_open()) return;
    if (error) return EndReceive(*owner, into, max_bytes, 0, /*ended=*/true);
    const absl::StatusOr<size_t> size = channel_.Receive({into.Room(max_bytes), max_bytes});
    if (size.ok() && *size == 0) return ReceiveByTls(owner, into, max_bytes, /*is_buffered=*/false);
    EndReceive(*owner, into, max_bytes, size.value_or(0), !size.ok());
  };
  if (is_buffered) return boost::asio::post(executor(), std::move(read));
  socket_.async_wait(Socket::wait_read, std::move(read));
}

void AsyncSocket::EndReceive(Owner& owner, ByteBuffer& into, size_t max_bytes, size_t size,
                             bool ended) {
  receiving_ = false;
  into.Extend(size);
  last_receive_was_full_ = size == max_bytes;
  input_ended_ |= ended;
  owner.OnInput();
}

void AsyncSocket::ReceiveAtOnceIfLikely(ByteBuffer& into, size_t max_bytes) {
  if (std::exchange(last_receive_was_full_, false))
    into.Extend(channel_.Receive({into.Room(max_bytes), max_bytes}).value_or(0));
}

void AsyncSocket::Send(std::shared_ptr<Owner> owner, std::string& bytes) {
  sending_ = true;
  socket_.async_write_some(
      boost::asio::buffer(bytes) + sent_,
      [this, owner = std::move(owner), &bytes](boost::system::error_code error, size_t size) {
        sending_ = false;
        if (error || !is_open()) return owner->OnBroken();
        sent_ += size;
        if (sent_ < bytes.size()) {
          Send(owner, bytes);
        } else {
          sent_ = 0;
          std::string().swap(bytes);
        }
        owner->OnSent();
      });
}

void AsyncSocket::EndOutput() { shutdown(socket_.native_handle(), SHUT_WR); }

void AsyncSocket::Sever() {
  shutdown(socket_.native_handle(), SHUT_RDWR);
  input_ended_ = true;
}

void AsyncSocket::ResetOnClose() {
  boost::system::error_code ignored;
  socket_.set_option(Socket::linger(true, 0), ignored);
}

void AsyncSocket::Close() {
  boost::system::error_code ignored;
  socket_.close(ignored);
}

}  // namespace millrace::http
