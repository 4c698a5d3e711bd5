#include "formats/chunks/prom_frames.h"

#include "base/crc32c.h"
#include "base/text.h"
#include "remote/proto/field_reader.h"
#include "remote/read/chunk_framer.h"

namespace millrace::formats {
namespace {

constexpr uint64_t kMaxPromFrameBytes = 64 << 20;

absl::Status BrokenFrame(uint64_t frame, std::string_view cause) {
  return absl::InvalidArgumentError(Cat("frame ", frame, ": ", cause));
}

class PromFrameReader {
 public:
  using Visit = absl::FunctionRef<absl::Status(const FramedChunk&)>;

  PromFrameReader(ByteSource& in, Visit visit, MemoryBudget* memory)
      : in_(in), visit_(visit), reservation_(memory) {}

  absl::Status Read() {
    for (;; ++frame_) {
      MR_TRY(Want(kMaxVarintBytes + sizeof(uint32_t)));
      if (unread().empty()) return absl::OkStatus();
      ByteReader head(unread());
      const uint64_t size = head.Varint();
      const uint32_t checksum = __builtin_bswap32(head.Fixed<uint32_t>());
      if (!head.ok()) return Broken("it is cut short");
      if (size > kMaxPromFrameBytes) {
        return Broken(Cat("it has ", size, " bytes, over the limit of ", kMaxPromFrameBytes));
      }
      MR_TRY(reservation_.GrowTo(size));
      read_ = bytes_.size() - head.remaining();
      MR_TRY(Want(size));
      const std::string_view payload = unread().substr(0, size);
      if (payload.size() < size) return Broken("it is cut short");
      if (Crc32c(payload) != checksum) return Broken("it fails its checksum");
      read_ += size;
      MR_TRY(ReadPayload(payload));
    }
  }

 private:
  std::string_view unread() const { return bytes_.view().substr(read_); }

  absl::Status Broken(std::string_view cause) const { return BrokenFrame(frame_, cause); }

  // Reads until `size` bytes are unread, or the stream ends.
  absl::Status Want(size_t size) {
    constexpr size_t kReadBytes = 256 << 10;
    if (unread().size() >= size) return absl::OkStatus();
    if (read_ > 0) std::memmove(bytes_.data(), unread().data(), unread().size());
    bytes_.resize(bytes_.size() - std::exchange(read_, 0));
    while (bytes_.size() < size && !ended_) {
      MR_ASSIGN(const size_t got, in_.Read({bytes_.Room(kReadBytes), kReadBytes}));
      bytes_.Extend(got);
      ended_ = got == 0;
    }
    return absl::OkStatus();
  }

  absl::Status ReadPayload(std::string_view payload) {
    remote::FieldReader fields(payload);
    while (fields.Next()) {
      if (fields.tag() != remote::FieldTag(1, remote::kWireBytes)) continue;
      ++entry_;
      MR_TRY(ReadLabels(fields.bytes()));
      remote::FieldReader series(fields.bytes());
      while (series.Next()) {
        if (series.tag() == remote::FieldTag(2, remote::kWireBytes))
          MR_TRY(ReadChunk(series.bytes()));
      }
    }
    return fields.ok() ? absl::OkStatus() : Broken("broken protobuf");
  }

  absl::Status ReadLabels(std::string_view series) {
    constexpr size_t kMaxLabels = 65'536;
    labels_.clear();
    remote::FieldReader fields(series);
    while (fields.Next()) {
      if (fields.tag() != remote::FieldTag(1, remote::kWireBytes)) continue;
      if (labels_.size() == kMaxLabels) return Broken(Cat("over ", kMaxLabels, " labels"));
      LabelView& label = labels_.emplace_back();
      remote::FieldReader parts(fields.bytes());
      while (parts.Next()) {
        if (parts.tag() == remote::FieldTag(1, remote::kWireBytes)) label.name = parts.bytes();
        if (parts.tag() == remote::FieldTag(2, remote::kWireBytes)) label.value = parts.bytes();
      }
      if (!parts.ok()) return Broken("broken protobuf in a label");
    }
    return fields.ok() ? absl::OkStatus() : Broken("broken protobuf in a series");
  }

  absl::Status ReadChunk(std::string_view chunk) {
    uint64_t encoding = 0;
    codec::PromChunkView view = {.range = {0, 0}};
    remote::FieldReader fields(chunk);
    while (fields.Next()) {
      if (fields.tag() == remote::FieldTag(1, remote::kWireVarint))
        view.range.min = fields.number();
      if (fields.tag() == remote::FieldTag(2, remote::kWireVarint))
        view.range.max = fields.number();
      if (fields.tag() == remote::FieldTag(3, remote::kWireVarint)) encoding = fields.number();
      if (fields.tag() == remote::FieldTag(4, remote::kWireBytes)) view.bytes = fields.bytes();
    }
    if (!fields.ok() || encoding > UINT8_MAX) return Broken("broken protobuf in a chunk");
    view.encoding = static_cast<codec::PromEncoding>(encoding);
    return visit_({frame_, entry_, labels_, view});
  }

  ByteSource& in_;
  const Visit visit_;
  MemoryReservation reservation_;
  ByteBuffer bytes_;
  size_t read_ = 0;
  bool ended_ = false;
  uint64_t frame_ = 1;
  uint64_t entry_ = 0;
  std::vector<LabelView> labels_;
};

void ImportFloatColumns(uint64_t place, uint32_t series, const storage::SampleBatchView& batch,
                        storage::Importer& importer) {
  storage::SampleRows& rows = importer.rows();
  if (!batch.start_times.empty()) {
    rows.start_times.resize(rows.size(), kNoStartTime);
    rows.start_times.append(batch.start_times);
  }
  rows.series.resize(rows.size() + batch.size(), series);
  rows.times.append(batch.times);
  rows.values.append(batch.values);
  importer.places().resize(rows.size(), place);
}

}  // namespace

absl::Status ReadPromChunks(ByteSource& in,
                            absl::FunctionRef<absl::Status(const FramedChunk&)> visit,
                            MemoryBudget* memory) {
  return PromFrameReader(in, visit, memory).Read();
}

absl::Status DecodeFramedChunk(
    const FramedChunk& framed, codec::PromChunkDecoder& decoder,
    absl::FunctionRef<absl::Status(const storage::SampleBatchView&)> visit) {
  absl::Status visited;
  const absl::Status decoded = decoder.Decode(
      framed.chunk.encoding, framed.chunk.bytes,
      [&](const codec::PromSamplesView& samples) { return visited = visit(AsBatch(samples)); });
  if (decoded.ok() || !visited.ok()) return visited;
  return BrokenFrame(framed.frame,
                     Cat(FormatLabels(framed.labels).substr(0, 256), ": ", decoded.message()));
}

absl::Status ReadPromFrames(ByteSource& in, VisitFramedSamples visit, MemoryBudget* memory) {
  codec::PromChunkDecoder decoder;
  const auto decode = [&](const FramedChunk& framed) {
    return DecodeFramedChunk(framed, decoder, [&](const storage::SampleBatchView& batch) {
      return visit(framed.entry, framed.labels, batch);
    });
  };
  return ReadPromChunks(in, decode, memory);
}

absl::Status ImportPromFrames(ByteSource& in, const storage::ImportOptions& options,
                              storage::Importer& importer) {
  uint64_t open_entry = 0;
  uint32_t series = 0;
  Histogram histogram;
  const auto add = [&](uint64_t entry, LabelsView labels, const storage::SampleBatchView& batch) {
    if (std::exchange(open_entry, entry) != entry) series = importer.AddSeries(labels);
    if (!batch.values.empty()) ImportFloatColumns(entry, series, batch, importer);
    for (size_t i = 0; i < batch.histograms.size(); ++i) {
      histogram = batch.histograms[i];
      importer.AddHistogram(entry, series, batch.times[i], histogram,
                            batch.start_times.empty() ? kNoStartTime : batch.start_times[i]);
    }
    if (!importer.is_full()) return absl::OkStatus();
    open_entry = 0;
    return importer.Flush();
  };
  return ReadPromFrames(in, add, options.memory);
}

absl::Status ExportPromFrames(const storage::ExportJob& job, ByteSink& out) {
  constexpr size_t kWriteBytes = 128 << 10;
  constexpr size_t kSeriesPerCheck = 256;
  remote::ChunkFramer framer(0, kPromFrameBytes, remote::ChunkStarts::kKept);
  const std::unique_ptr<storage::SeriesIterator> iter = job.series.NewIterator();
  for (size_t i = 0; i < job.series.size(); ++i) {
    if (i % kSeriesPerCheck == 0) MR_TRY(job.context.Check());
    MR_TRY(iter->Seek(i));
    for (bool more = true; more;) {
      MR_ASSIGN(const storage::SampleBatchView batch, iter->Next());
      more = !batch.empty();
      more ? framer.Append(iter->labels(), batch) : framer.EndSeries();
      if (framer.frames().size() < kWriteBytes) continue;
      MR_TRY(out.Write(framer.frames()));
      framer.ClearFrames();
    }
  }
  return framer.frames().empty() ? absl::OkStatus() : out.Write(framer.frames());
}

}  // namespace millrace::formats
