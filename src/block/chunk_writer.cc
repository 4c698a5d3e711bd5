#include "block/chunk_writer.h"

#include <algorithm>

namespace millrace::block {
namespace {

constexpr size_t kDataPageBytes = 32 << 10;
// A page goes on up to this size while its latest bytes have chunks that are related to others.
constexpr size_t kMaxDataPageBytes = 48 << 10;
constexpr size_t kLatestBytes = 4 << 10;
// Floats that take so much are noise, which compresses only if series repeat each other.
constexpr size_t kDenseBytesPerSample = 6;

// The head of a chunk that takes the rest of its series' bytes is one byte, whatever its size.
void PutChunkHead(const ChunkRecord& chunk, size_t body_bytes, ByteBuffer& out) {
  if (chunk.is_last) return PutVarint(out, 0);
  PutVarint(out, body_bytes * 2 + 1);
  PutSigned(out, chunk.times.range.max);
}

void PutDistances(codec::Relatives addresses, uint64_t own_address, ByteBuffer& out) {
  for (codec::Relative& relative : addresses) relative.column = own_address - relative.column;
  codec::PutRelatives(addresses, out);
}

}  // namespace

ChunkWriter::ChunkWriter(PageQueue& pages) : data_(pages, SIZE_MAX), timelines_(pages) {}

bool ChunkWriter::Locate(codec::Relatives& relatives) const {
  for (codec::Relative& relative : relatives) {
    if (relative.use == codec::RelativeUse::kNone) break;
    const auto found = std::ranges::lower_bound(columns_, std::pair(relative.column, uint64_t{0}));
    if (found == columns_.end() || found->first != relative.column) return false;
    relative.column = found->second;
  }
  return relatives[0].use != codec::RelativeUse::kNone;
}

void ChunkWriter::EndPage() {
  const size_t bytes = data_.pending_bytes();
  columns_.clear();
  data_.EndPage(/*is_noise=*/std::exchange(dense_bytes_, 0) >= bytes - bytes / 16);
}

void ChunkWriter::Finish() {
  EndPage();
  timelines_.Finish();
}

void ChunkWriter::Write(const ChunkRecord& chunk, ByteReader& in) {
  const std::string_view times = in.Bytes(chunk.times_bytes);
  const std::string_view start_times = in.Bytes(chunk.start_times_bytes);
  const std::string_view alone = in.Bytes(chunk.content_bytes);
  const std::string_view related = in.Bytes(chunk.related_bytes);
  codec::Relatives relatives = chunk.relatives;
  bool is_related = Locate(relatives);
  if (is_related) extended_to_ = size() + kLatestBytes;
  if (data_.pending_bytes() >= (size() < extended_to_ ? kMaxDataPageBytes : kDataPageBytes))
    EndPage();
  is_related &= !columns_.empty();

  ChunkTag tag = chunk.tag;
  body_.resize(1);
  if (tag.content != ChunkContent::kExemplars)
    tag.times = timelines_.Put(chunk.times, times, body_);
  body_[0] = static_cast<char>(tag.ToByte());
  body_.append(start_times);

  const std::string_view content = is_related ? related : alone;
  const size_t before_content = body_.size();
  // The head has the body's size, and the body has distances that span the head. Both only grow.
  size_t head_bytes = 0;
  record_.resize(1);
  while (std::exchange(head_bytes, record_.size()) != record_.size()) {
    body_.resize(before_content);
    if (is_related) PutDistances(relatives, size() + head_bytes + before_content, body_);
    record_.clear();
    PutChunkHead(chunk, body_.size() + content.size(), record_);
  }
  if (chunk.column != 0) columns_.emplace_back(chunk.column, size() + head_bytes + before_content);
  record_.append(body_);
  record_.append(content);
  if (tag.content == ChunkContent::kFloats &&
      content.size() >= kDenseBytesPerSample * chunk.times.count) {
    dense_bytes_ += record_.size();
  }
  data_.Append(record_.view(), chunk.times.range);
}

}  // namespace millrace::block
