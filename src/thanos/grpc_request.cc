#include "thanos/grpc_request.h"

#include <algorithm>
#include <climits>

#include "base/text.h"
#include "http/net/message.h"

namespace millrace::thanos {
namespace {

constexpr size_t kMaxGrpcHeaderBytes = 16 << 10;
constexpr size_t kOpenCallBytes = 2 << 10;  // Its objects here and in nghttp2.

// Services refuse a large message themselves, with a code of their choice, once it is whole.
size_t LargestGrpcMessage(size_t max_bytes_in_flight) {
  return std::clamp<size_t>(max_bytes_in_flight, 256 << 20, INT_MAX);
}

size_t GrpcIntakeBytes(size_t max_bytes_in_flight) {
  const size_t largest = LargestGrpcMessage(max_bytes_in_flight);
  return std::clamp<size_t>(4 * std::min(max_bytes_in_flight, largest), 16 << 20, 2 * largest);
}

}  // namespace

GrpcIntake::GrpcIntake(size_t max_bytes_in_flight, std::string_view accepted_encoding)
    : encoding(accepted_encoding),
      memory(GrpcIntakeBytes(max_bytes_in_flight), "--grpc.max-bytes-in-flight"),
      max_message_bytes(std::min(LargestGrpcMessage(max_bytes_in_flight),
                                 memory.limit() - kOpenCallBytes - kMaxGrpcHeaderBytes)) {}

void GrpcRequest::AddHeader(std::string_view name, std::string_view value) {
  constexpr size_t kOverheadBytes = 32;  // As HTTP/2 counts.
  header_bytes_ += name.size() + value.size() + kOverheadBytes;
  value = http::TrimAny(value, " \t");
  if (name == "content-type") is_grpc_ = value.starts_with("application/grpc");
  // Memory comes first, since a few bytes on the wire can stand for a long header.
  if (header_status_.ok()) header_status_ = ReserveHeaders();
  if (!header_status_.ok() || name == "content-type") return;
  if (name == ":path") {
    method_ = value;
  } else if (name == "grpc-encoding") {
    if (value != intake_.encoding) other_encoding_ = value;
  } else if (name == "grpc-timeout") {
    if (const auto timeout = ParseGrpcTimeout(value))
      deadline_ = RpcCall::Time::clock::now() + *timeout;
  } else if (!name.starts_with(':')) {
    header_lines_.append(name).append(1, '\n').append(value).append(1, '\n');
  }
}

absl::Status GrpcRequest::ReserveHeaders() {
  if (header_bytes_ > kMaxGrpcHeaderBytes) {
    return absl::ResourceExhaustedError(
        Cat("the metadata is over the limit of ", kMaxGrpcHeaderBytes, " bytes"));
  }
  constexpr size_t kUsualBytes = 1 << 10;  // So most calls ask the budget only once.
  return Reserve(own_memory_, kOpenCallBytes + std::max(header_bytes_, kUsualBytes));
}

absl::Status GrpcRequest::EndHeaders() const {
  MR_TRY(header_status_);
  if (!is_grpc_) return absl::InvalidArgumentError("this port takes only application/grpc");
  return absl::OkStatus();
}

absl::Status GrpcRequest::AddData(std::string_view bytes) {
  if (prefix_size_ < prefix_.size()) {
    const size_t size = bytes.copy(&prefix_[prefix_size_], prefix_.size() - prefix_size_);
    bytes.remove_prefix(size);
    prefix_size_ += size;
    if (prefix_size_ < prefix_.size()) return absl::OkStatus();
    MR_TRY(ReadPrefix());
  }
  bytes = bytes.substr(0, length_ - message_.size());
  if (const size_t needed = message_.size() + bytes.size(); needed > message_memory_.bytes()) {
    // A length that is only announced takes no memory from others.
    const size_t room = std::min(length_, 4 * needed);
    MR_TRY(Reserve(message_memory_, room));
    message_.reserve(room);
  }
  message_.append(bytes);
  return absl::OkStatus();
}

absl::Status GrpcRequest::ReadPrefix() {
  for (size_t i = 1; i < prefix_.size(); ++i)
    length_ = length_ << 8 | static_cast<uint8_t>(prefix_[i]);
  if (prefix_[0] != 0 && prefix_[0] != 1)
    return absl::InvalidArgumentError("the message does not start with gRPC's prefix");
  if (prefix_[0] == 1 && !other_encoding_.empty()) {
    return absl::UnimplementedError(Cat("the message is compressed with ", Quote(other_encoding_),
                                        ", but this port takes only ", intake_.encoding));
  }
  if (length_ <= intake_.max_message_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(Cat("the message of ", length_,
                                          " bytes is over the limit of ", intake_.max_message_bytes,
                                          " (--grpc.max-bytes-in-flight)"));
}

absl::Status GrpcRequest::Reserve(MemoryReservation& reservation, size_t bytes) {
  if (reservation.GrowTo(bytes).ok()) return absl::OkStatus();
  intake_.was_short = true;
  return absl::UnavailableError("too much is arriving at once (--grpc.max-bytes-in-flight)");
}

std::vector<std::pair<std::string_view, std::string_view>> GrpcRequest::headers() const {
  std::string_view rest = header_lines_;
  const auto take_line = [&rest] {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size() + 1);
    return line;
  };
  std::vector<std::pair<std::string_view, std::string_view>> all;
  while (!rest.empty()) {
    const std::string_view name = take_line();
    all.emplace_back(name, take_line());
  }
  return all;
}

void GrpcRequest::FreeMessage() {
  message_ = {};
  message_memory_.Release();
}

}  // namespace millrace::thanos
