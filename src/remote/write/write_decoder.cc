#include "remote/write/write_decoder.h"

#include <algorithm>

#include "base/text.h"
#include "remote/write/decompressor.h"
#include "remote/write/write_v1.h"
#include "remote/write/write_v2.h"

namespace millrace::remote {
namespace {

WriteLimits FitLimitsToHead(WriteLimits limits) {
  limits.max_decoded_bytes = std::min(limits.max_decoded_bytes, kMaxDecodedWriteBytes);
  return limits;
}

absl::Status TooLargeForMemory(const WriteLimits& limits) {
  if (limits.memory_rejections != nullptr) limits.memory_rejections->Add();
  return absl::UnavailableError(Cat("this server's memory is enough for requests of ",
                                    limits.affordable_bytes,
                                    " bytes; raise --memory.limit, or send smaller batches"));
}

}  // namespace

absl::Status WriteLimits::BlameMemory(const absl::Status& checked) const {
  const bool is_set_by_memory = affordable_bytes < FitLimitsToHead(*this).max_decoded_bytes;
  return absl::IsOutOfRange(checked) && is_set_by_memory ? TooLargeForMemory(*this) : checked;
}

struct WriteDecoder::State {
  explicit State(const WriteLimits& given)
      : limits(given),
        decompressor(given.max_decoded_bytes, "--write.max-request-bytes",
                     [this](uint64_t bytes) { return Reserve(bytes); }),
        v1(batch, given),
        v2(batch, given),
        reservation(given.memory) {}

  // Reserves memory for every copy of a request on its way to the WAL. The reservation is capped at
  // the whole budget, so the largest request can still run alone.
  absl::Status Reserve(uint64_t decoded_bytes) {
    constexpr size_t kMaxExpansion = 8;
    if (decoded_bytes > limits.affordable_bytes) return TooLargeForMemory(limits);
    if (limits.memory == nullptr ||
        reservation.GrowTo(std::min(kMaxExpansion * decoded_bytes, limits.memory->limit())).ok())
      return absl::OkStatus();
    if (limits.memory_rejections != nullptr) limits.memory_rejections->Add();
    return absl::UnavailableError("memory is short for a request of this size (--memory.limit)");
  }

  const WriteLimits limits;
  Decompressor decompressor;
  storage::WriteBatch batch;
  WriteV1Decoder v1;
  WriteV2Decoder v2;
  MemoryReservation reservation;
};

WriteDecoder::WriteDecoder(const WriteLimits& limits)
    : state_(std::make_unique<State>(FitLimitsToHead(limits))) {}
WriteDecoder::~WriteDecoder() = default;

absl::StatusOr<storage::WriteBatch*> WriteDecoder::Decode(std::string_view body,
                                                          BodyEncoding encoding,
                                                          WriteProtocol protocol) {
  Decompressor& decompressor = state_->decompressor;
  MR_ASSIGN(const std::string_view request, encoding == BodyEncoding::kSnappy
                                                ? decompressor.Snappy(body)
                                                : decompressor.Zstd(body));
  return DecodeMessage(request, protocol);
}

absl::StatusOr<storage::WriteBatch*> WriteDecoder::DecodeMessage(std::string_view request,
                                                                 WriteProtocol protocol) {
  MR_TRY(state_->Reserve(request.size()));
  state_->batch.Clear();
  const absl::Status status = protocol == WriteProtocol::kVersion1 ? state_->v1.Decode(request)
                                                                   : state_->v2.Decode(request);
  MR_TRY(state_->limits.BlameMemory(status));
  return &state_->batch;
}

void WriteDecoder::Trim() {
  // Above the largest requests that clients make by default.
  constexpr size_t kMaxKeptBytes = 16 << 20;
  const size_t held = state_->decompressor.capacity_bytes() + state_->batch.rows.capacity_bytes() +
                      state_->batch.keys.capacity() * sizeof(Fingerprint) +
                      state_->batch.metadata.capacity() * sizeof(MetadataView) +
                      state_->v2.capacity_bytes();
  // Each thread may keep this much between requests, outside any reservation.
  const MemoryBudget* const memory = state_->limits.memory;
  const size_t max_kept =
      memory != nullptr ? std::min(kMaxKeptBytes, memory->limit() / 32) : kMaxKeptBytes;
  state_->reservation.Release();
  if (held > max_kept) state_ = std::make_unique<State>(state_->limits);
}

}  // namespace millrace::remote
