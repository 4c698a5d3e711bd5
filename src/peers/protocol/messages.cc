#include "peers/protocol/messages.h"

#include "base/crc32c.h"
#include "base/text.h"
#include "model/serialization.h"

namespace millrace::peers {
namespace {

constexpr std::string_view kMessageMagic = "MRPM";
constexpr uint32_t kProtocolVersion = 1;
constexpr size_t kMaxQuotedBytes = 500;

void PutMessageStart(ByteBuffer& out) {
  out.append(kMessageMagic);
  PutFixed(out, kProtocolVersion);
}

absl::Status ReadMessageStart(ByteReader& in) {
  if (in.Bytes(kMessageMagic.size()) != kMessageMagic)
    return absl::InvalidArgumentError("this is not a message of a Millrace peer");
  const auto version = in.Fixed<uint32_t>();
  if (version == kProtocolVersion) return absl::OkStatus();
  return absl::FailedPreconditionError(Cat("one node speaks version ", version,
                                           " of the peers' protocol, and the other version ",
                                           kProtocolVersion));
}

void PutResume(const Resume& resume, ByteBuffer& out) {
  PackLabels(resume.series.view(), out);
  PutSigned(out, resume.time);
}

Resume ReadResume(ByteReader& in) {
  std::vector<LabelView> labels;
  UnpackLabels(in, labels);
  return {Labels(labels), in.Signed()};
}

bool IsWithinBounds(const Request& request) {
  const TimeRange times = request.times;
  switch (request.kind) {
    case RequestKind::kHours:
      return !times.empty() && kAllHours.Covers(times) && request.count > 0 &&
             request.count <= static_cast<uint64_t>(kAllHours.max);
    case RequestKind::kCells:
      return !times.empty() && HourOf(times.max) - HourOf(times.min) < kMaxHoursCompared &&
             request.count > 0 && request.count <= kMaxSeriesGroups;
    case RequestKind::kSamples:
      return !times.empty() && request.count > 0;
    case RequestKind::kBlockBytes:
      return request.count <= kMaxBlockPieceBytes;
    default:
      return request.kind <= RequestKind::kBlockBytes;
  }
}

}  // namespace

std::string EncodeRequest(std::string_view group, const Request& request) {
  ByteBuffer out;
  PutMessageStart(out);
  PutString(out, group);
  PutFixed(out, request.kind);
  PutSigned(out, request.times.min);
  PutSigned(out, request.times.max);
  PutVarint(out, request.key);
  PutVarint(out, request.count);
  PutString(out, request.name);
  PutVarint(out, request.groups.size());
  for (size_t i = 0; i < request.groups.size(); ++i) {
    if (i % 8 == 0) out.push_back(0);
    out.back() = static_cast<char>(out.back() | (request.groups[i] ? 1 << i % 8 : 0));
  }
  PutResume(request.resume, out);
  return std::string(out.view());
}

absl::StatusOr<Request> DecodeRequest(std::string_view group, std::string_view bytes) {
  ByteReader in(bytes);
  MR_TRY(ReadMessageStart(in));
  const std::string_view their_group = in.String();
  Request request = {in.Fixed<RequestKind>(),
                     {in.Signed(), in.Signed()},
                     in.Varint(),
                     in.Varint(),
                     std::string(in.String())};
  const uint64_t groups = in.Varint();
  if (groups > kMaxSeriesGroups) in.Fail();
  const std::string_view bits = in.Bytes((groups + 7) / 8);
  for (size_t i = 0; i < groups && in.ok(); ++i)
    request.groups.push_back((static_cast<uint8_t>(bits[i / 8]) >> i % 8 & 1) != 0);
  request.resume = ReadResume(in);
  if (!in.ok() || !in.empty() || !IsWithinBounds(request))
    return absl::InvalidArgumentError("a peer's request is malformed");
  if (their_group == group) return request;
  return absl::FailedPreconditionError(Cat("the peer is of the group ", Quote(group), ", not of ",
                                           Quote(their_group.substr(0, kMaxQuotedBytes)),
                                           " (--peer.group)"));
}

void PutReplyHead(const ReplyHead& head, ByteBuffer& out) {
  PutMessageStart(out);
  PutFixed(out, head.process);
  PutFixed<uint8_t>(out, head.is_ready);
  PutFixed(out, static_cast<uint8_t>(head.status.code()));
  PutString(out, std::string(head.status.message()));
}

absl::StatusOr<ReplyHead> ReadReplyHead(ByteReader& in) {
  MR_TRY(ReadMessageStart(in));
  ReplyHead head = {in.Fixed<ProcessId>(), in.Fixed<uint8_t>() != 0};
  const auto code = static_cast<absl::StatusCode>(in.Fixed<uint8_t>());
  const std::string_view message = in.String().substr(0, kMaxQuotedBytes);
  if (!in.ok()) return absl::InvalidArgumentError("the reply is cut short");
  head.status = absl::Status(code, IsValidUtf8(message) ? std::string(message) : Quote(message));
  return head;
}

void PutAnswer(const Hello& hello, ByteBuffer& out) {
  PutSigned(out, hello.now_ms);
  PutSigned(out, hello.newest_sample);
  for (const uint64_t number : {hello.deletes, hello.tally, hello.epoch}) PutFixed(out, number);
  PutVarint(out, hello.losses);
  PutSigned(out, hello.busy_ms);
}
void ReadAnswer(ByteReader& in, Hello& hello) {
  hello = {in.Signed(),          in.Signed(), in.Fixed<Digest>(), in.Fixed<Digest>(),
           in.Fixed<uint64_t>(), in.Varint(), in.Signed()};
}

void PutAnswer(const std::vector<uint64_t>& numbers, ByteBuffer& out) {
  PutVarint(out, numbers.size());
  for (const uint64_t number : numbers) PutFixed(out, number);
}
void ReadAnswer(ByteReader& in, std::vector<uint64_t>& numbers) {
  for (size_t count = in.Count(); count > 0 && in.ok(); --count)
    numbers.push_back(in.Fixed<uint64_t>());
}

void PutAnswer(const std::vector<MetricMetadata>& metadata, ByteBuffer& out) {
  PutVarint(out, metadata.size());
  for (const MetricMetadata& entry : metadata) PackMetadata(entry, out);
}
void ReadAnswer(ByteReader& in, std::vector<MetricMetadata>& metadata) {
  for (size_t count = in.Count(); count > 0 && in.ok(); --count)
    metadata.push_back(UnpackMetadata(in));
}

void PutAnswer(const DigestsByGroup& digests, ByteBuffer& out) {
  PutVarint(out, digests.size());
  for (const auto& [group, digest] : digests) {
    PutSigned(out, group);
    PutFixed(out, digest);
  }
}
void ReadAnswer(ByteReader& in, DigestsByGroup& digests) {
  for (size_t count = in.Count(); count > 0 && in.ok(); --count) {
    const int64_t group = in.Signed();
    digests[group] = in.Fixed<Digest>();
  }
}

void PutAnswer(const Cells& cells, ByteBuffer& out) {
  PutAnswer(cells.by_time, out);
  PutAnswer(cells.by_series, out);
}
void ReadAnswer(ByteReader& in, Cells& cells) {
  ReadAnswer(in, cells.by_time);
  ReadAnswer(in, cells.by_series);
}

void PutAnswer(const EncodedSamplePage& samples, ByteBuffer& out) {
  PutFixed<uint8_t>(out, samples.next.has_value());
  if (samples.next) PutResume(*samples.next, out);
  samples.page.PutInto(out);
}
void ReadAnswer(ByteReader& in, SamplePage& samples) {
  if (in.Fixed<uint8_t>() != 0) samples.next = ReadResume(in);
  samples.page = ReadPage(in);
}

void PutAnswer(const std::vector<BlockSet>& sets, ByteBuffer& out) {
  PutVarint(out, sets.size());
  for (const BlockSet& set : sets) {
    PutSigned(out, set.range.min);
    PutSigned(out, set.range.max);
    PutVarint(out, set.files.size());
    for (const BlockSet::File& file : set.files) {
      PutString(out, file.name);
      PutVarint(out, file.bytes);
    }
  }
}
void ReadAnswer(ByteReader& in, std::vector<BlockSet>& sets) {
  for (size_t count = in.Count(); count > 0 && in.ok(); --count) {
    BlockSet& set = sets.emplace_back(BlockSet{{in.Signed(), in.Signed()}});
    for (size_t files = in.Count(); files > 0 && in.ok(); --files)
      set.files.push_back({std::string(in.String()), in.Varint()});
    if (set.range.empty() || set.files.empty()) in.Fail();
  }
}

void SealReply(ByteBuffer& reply) { PutFixed(reply, Crc32c(reply.view())); }

bool UnsealReply(std::string_view& reply) {
  if (reply.size() < sizeof(uint32_t)) return false;
  reply.remove_suffix(sizeof(uint32_t));
  return Crc32c(reply) == Load<uint32_t>(reply.data() + reply.size());
}

}  // namespace millrace::peers
