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

// Names its executor's type, which spares each operation the cost of a type-erased one.
using Socket =
    boost::asio::basic_stream_socket<boost::asio::ip::tcp, boost::asio::io_context::executor_type>;

// Waits on a connected socket in its I/O thread's event loop, with or without TLS. It knows nothing
// of HTTP. One receive and one send may be under way at a time. Calls are for that thread only, but
// for executor() and what Channel allows.
class AsyncSocket {
 public:
  // Owns the socket and the buffers. Each operation keeps it alive, and calls it later.
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void OnInput() = 0;  // There are new bytes, or input_ended().
    virtual void OnSent() = 0;   // Some or, unless is_sending(), all of the bytes.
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
  // After a receive that filled its room, more has most likely arrived. This takes it at once,
  // which spares a turn of the event loop. A fault shows again at the next receive.
  void ReceiveAtOnceIfLikely(ByteBuffer& into, size_t max_bytes);

  // Sends `bytes` as they are, past TLS, and then frees them.
  void Send(std::shared_ptr<Owner> owner, std::string& bytes);

  void EndOutput();
  // Ends both directions, but keeps the descriptor, which another thread may be using.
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
