#pragma once

// For the server's own files only: this header brings in Asio.

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>

#include "base/buffer.h"
#include "http/net/channel.h"

namespace millrace::http {

// Names the executor's type, which saves the cost of type erasure in each operation.
using Socket =
    boost::asio::basic_stream_socket<boost::asio::ip::tcp, boost::asio::io_context::executor_type>;

// Asynchronous I/O on a connected socket, with or without TLS, in its I/O thread's event loop. It
// knows nothing of HTTP. One receive and one send may be in progress at a time. Only that thread
// may call it, except for executor() and what Channel allows.
class AsyncSocket {
 public:
  // Owns the socket and the buffers. Each operation keeps the owner alive, and calls it back when
  // done.
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void OnInput() = 0;  // There are new bytes, or input_ended().
    virtual void OnSent() = 0;   // Bytes were sent; all of them, unless is_sending().
    virtual void OnBroken() = 0;
  };

  explicit AsyncSocket(Socket socket)
      : socket_(std::move(socket)), channel_(socket_.native_handle()) {}

  Channel& channel() { return channel_; }
  Socket::executor_type executor() { return socket_.get_executor(); }

  bool is_open() const { return socket_.is_open(); }
  bool is_receiving() const { return receiving_; }
  bool is_sending() const { return sending_; }
  bool input_ended() const { return input_ended_; }

  // Waits for input, and leaves it in the socket.
  void AwaitInput(std::shared_ptr<Owner> owner);
  // Waits for input, and adds up to `max_bytes` bytes to `into`.
  void Receive(std::shared_ptr<Owner> owner, ByteBuffer& into, size_t max_bytes);
  // If the last receive filled its buffer, more input has probably arrived. This reads it at once,
  // which saves a turn of the event loop. An error is ignored, and shows again at the next receive.
  void ReceiveAtOnceIfLikely(ByteBuffer& into, size_t max_bytes);

  // Sends `bytes` without encrypting them, since the caller has done that, and then frees them.
  void Send(std::shared_ptr<Owner> owner, std::string& bytes);

  void EndOutput();
  // Shuts down both directions, but keeps the descriptor open, because another thread may be using
  // it.
  void Sever();
  // Makes Close() send a reset.
  void ResetOnClose();
  void Close();

 private:
  void ReceiveByTls(std::shared_ptr<Owner> owner, ByteBuffer& into, size_t max_bytes,
                    bool is_buffered);
  void EndReceive(Owner& owner, ByteBuffer& into, size_t max_bytes, size_t size, bool ended);

  Socket socket_;
  Channel channel_;
  bool receiving_ = false;
  bool last_receive_was_full_ = false;
  bool input_ended_ = false;
  bool sending_ = false;
  size_t sent_ = 0;
};

}  // namespace millrace::http
