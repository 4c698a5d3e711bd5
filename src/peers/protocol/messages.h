#pragma once

// What nodes say to each other. A node only ever asks: no request changes the data of the one that
// answers. The bytes are in docs/formats/peers.md. On malformed bytes, a reader fails `in`.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "peers/protocol/page_codec.h"
#include "peers/store/delete_journal.h"
#include "peers/store/hour_digests.h"
#include "peers/store/series_data.h"

namespace millrace::peers {

// Drawn at each start.
using ProcessId = uint64_t;

enum class RequestKind : uint8_t {
  // -> Hello, with the tally up to `times.max`. `key` is the digest of my deletes. A `count` of 1
  // announces a delete: see delete_notice.h.
  kHello,
  kDeleteIds,   // -> the ids of the applied deletes.
  kDelete,      // -> the DeleteRecord with the id `key`.
  kMetadata,    // -> all metadata, or none if its digest is `key`.
  kHours,       // -> DigestsByGroup of the hours `times`, in groups of `count`.
  kCells,       // -> Cells of `times`, with `count` groups of series.
  kSamples,     // -> a SamplePage of about `count` samples, of `times` and `groups`, from `resume`.
  kBlocks,      // -> the BlockSets that can be copied as they are.
  kBlockBytes,  // -> `count` bytes of the block `name`, from the offset `key`.
};

inline constexpr size_t kMaxSeriesGroups = 1 << 16;
inline constexpr size_t kMaxBlockPieceBytes = 4 << 20;

// Where a read of samples goes on.
struct Resume {
  Labels series;  // Empty at first.
  Timestamp time = kMinTime;
};

struct Request {
  RequestKind kind = RequestKind::kHello;
  TimeRange times;
  uint64_t key = 0;
  uint64_t count = 0;
  std::string name;
  // Whether each group of series is wanted. A series' group is its hash modulo their number. Empty
  // asks for all series.
  std::vector<bool> groups;
  Resume resume;
};

std::string EncodeRequest(std::string_view group, const Request& request);
// Returns InvalidArgument, or FailedPrecondition for another group or version.
absl::StatusOr<Request> DecodeRequest(std::string_view group, std::string_view bytes);

// Starts every reply. The answer follows if the status is OK.
struct ReplyHead {
  ProcessId process = 0;
  bool is_ready = false;
  absl::Status status;
};

void PutReplyHead(const ReplyHead& head, ByteBuffer& out);
absl::StatusOr<ReplyHead> ReadReplyHead(ByteReader& in);

// A reply ends in a checksum, since a flipped bit in a sample would spread to every node.
void SealReply(ByteBuffer& reply);
// Takes it off. Returns false if it is wrong.
bool UnsealReply(std::string_view& reply);

struct Hello {
  int64_t now_ms = 0;
  Timestamp newest_sample = kMinTime;
  Digest deletes = 0;
  Digest tally = 0;
  uint64_t epoch = 0;   // Rises with each change of recent samples that the tally lacks.
  uint64_t losses = 0;  // See Replica::losses().
  int64_t busy_ms = 0;  // The age of the oldest request that it is answering.
};

// A range of time, cut in two ways.
struct Cells {
  static constexpr size_t kSlices = 64;
  // `range` is at most some days long.
  static TimeSlices SlicesOf(TimeRange range) {
    return {range.min, (range.max - range.min) / static_cast<int64_t>(kSlices) + 1};
  }

  std::vector<Digest> by_time;
  std::vector<Digest> by_series;
};
inline constexpr int64_t kMaxHoursCompared = 128;

struct SamplePage {
  std::optional<Resume> next;
  Page page;
};
// The same, as its sender holds it.
struct EncodedSamplePage {
  std::optional<Resume> next;
  PageWriter page;
};

// Blocks that overlap no others, from the oldest write to the newest.
struct BlockSet {
  struct File {
    std::string name;
    uint64_t bytes = 0;
  };

  TimeRange range;
  std::vector<File> files;
};

void PutAnswer(const Hello& hello, ByteBuffer& out);
void PutAnswer(const std::vector<uint64_t>& numbers, ByteBuffer& out);
inline void PutAnswer(const DeleteRecord& record, ByteBuffer& out) { PutDeleteRecord(record, out); }
void PutAnswer(const std::vector<MetricMetadata>& metadata, ByteBuffer& out);
void PutAnswer(const DigestsByGroup& digests, ByteBuffer& out);
void PutAnswer(const Cells& cells, ByteBuffer& out);
void PutAnswer(const EncodedSamplePage& samples, ByteBuffer& out);
void PutAnswer(const std::vector<BlockSet>& sets, ByteBuffer& out);
inline void PutAnswer(const std::string& bytes, ByteBuffer& out) { PutString(out, bytes); }

void ReadAnswer(ByteReader& in, Hello& hello);
void ReadAnswer(ByteReader& in, std::vector<uint64_t>& numbers);
inline void ReadAnswer(ByteReader& in, DeleteRecord& record) { record = ReadDeleteRecord(in); }
void ReadAnswer(ByteReader& in, std::vector<MetricMetadata>& metadata);
void ReadAnswer(ByteReader& in, DigestsByGroup& digests);
void ReadAnswer(ByteReader& in, Cells& cells);
void ReadAnswer(ByteReader& in, SamplePage& samples);
void ReadAnswer(ByteReader& in, std::vector<BlockSet>& sets);
inline void ReadAnswer(ByteReader& in, std::string& bytes) { bytes = in.String(); }

}  // namespace millrace::peers
