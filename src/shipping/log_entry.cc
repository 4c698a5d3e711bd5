#include "shipping/log_entry.h"

#include <array>
#include <charconv>

#include "base/crc32c.h"
#include "base/text.h"
#include "io/files.h"

namespace millrace::shipping {
namespace {

constexpr io::FileFormat kEntryFormat = {"MRLG", 1};
constexpr std::array<std::string_view, 4> kKindNames = {"wal", "point", "last", "manifest"};
// Epochs and numbers are stored as their distance from this.
constexpr uint64_t kMaxCounter = 0xff'ffff'ffff;

// Reads a number, and the character after it.
template <typename T>
bool TakeNumber(std::string_view& text, int base, T& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (error != std::errc() || end == text.data() + text.size()) return false;
  text.remove_prefix(end + 1 - text.data());
  return true;
}

void PutPosition(ByteBuffer& out, RecordPosition position) {
  PutVarint(out, position.generation);
  PutVarint(out, position.count);
}

RecordPosition ReadPosition(ByteReader& in) { return {in.Varint(), in.Varint()}; }

}  // namespace

std::string EntryId::Key() const {
  return Cat(kind == EntryKind::kManifest ? kManifestsPrefix : kLogPrefix,
             absl::Hex(kMaxCounter - writer.epoch, absl::kZeroPad10), "-",
             absl::Hex(~writer.tag, absl::kZeroPad16), "-",
             absl::Hex(kMaxCounter - number, absl::kZeroPad10), "-", time_ms, "-", interval_ms, ".",
             kKindNames[static_cast<size_t>(kind)]);
}

std::optional<EntryId> EntryId::Parse(std::string_view key) {
  std::string_view rest = key.substr(key.find('/') + 1);
  EntryId id;
  if (!TakeNumber(rest, 16, id.writer.epoch) || !TakeNumber(rest, 16, id.writer.tag) ||
      !TakeNumber(rest, 16, id.number) || !TakeNumber(rest, 10, id.time_ms) ||
      !TakeNumber(rest, 10, id.interval_ms)) {
    return std::nullopt;
  }
  const auto* const kind = std::ranges::find(kKindNames, rest);
  if (kind == kKindNames.end() || std::max(id.writer.epoch, id.number) > kMaxCounter ||
      id.interval_ms < 0 || id.interval_ms > kHourMs) {
    return std::nullopt;
  }
  id.writer = {kMaxCounter - id.writer.epoch, ~id.writer.tag};
  id.number = kMaxCounter - id.number;
  id.kind = static_cast<EntryKind>(kind - kKindNames.begin());
  return id.Key() == key ? std::optional(id) : std::nullopt;
}

void RecordRun::Add(int64_t time_ms, std::string_view record) {
  PutSigned(packed, time_ms);
  PutString(packed, record);
}

absl::Status RecordRun::ForEach(Visitor visit) const {
  for (ByteReader in(packed.view()); !in.empty();) {
    const int64_t time_ms = in.Signed();
    const std::string_view record = in.String();
    if (!in.ok() || record.empty()) return absl::DataLossError("a run of records is malformed");
    MR_TRY(visit(time_ms, record));
  }
  return absl::OkStatus();
}

void PutEntryId(ByteBuffer& out, const EntryId& id) {
  PutVarint(out, id.writer.epoch);
  PutFixed(out, id.writer.tag);
  PutVarint(out, id.number);
  PutSigned(out, id.time_ms);
  PutSigned(out, id.interval_ms);
  PutFixed(out, id.kind);
}

EntryId ReadEntryId(ByteReader& in) {
  const EntryId id = {{in.Varint(), in.Fixed<uint64_t>()},
                      in.Varint(),
                      in.Signed(),
                      in.Signed(),
                      in.Fixed<EntryKind>()};
  if (id.kind <= EntryKind::kManifest) return id;
  in.Fail();
  return {};
}

void PutPoint(ByteBuffer& out, const Point& point) {
  PutString(out, point.store_id);
  PutEntryId(out, point.manifest);
  PutVarint(out, point.runs.size());
  for (const RunReference& run : point.runs) {
    PutEntryId(out, run.entry);
    PutVarint(out, run.generation);
    PutVarint(out, run.bytes);
  }
  PutPosition(out, point.end);
  PutEntryId(out, point.oldest);
  PutVarint(out, point.purged);
  PutVarint(out, point.is_refilling ? 1 : 0);
}

Point ReadPoint(ByteReader& in) {
  Point point = {std::string(in.String()), ReadEntryId(in)};
  for (size_t left = in.Count(); left > 0 && in.ok(); --left)
    point.runs.push_back({ReadEntryId(in), in.Varint(), in.Varint()});
  point.end = ReadPosition(in);
  point.oldest = ReadEntryId(in);
  point.purged = in.Varint();
  point.is_refilling = in.Varint() != 0;
  return point;
}

ByteBuffer EncodeEntry(const Point* point, const RecordRun* run) {
  const RecordRun none;
  if (run == nullptr) run = &none;
  ByteBuffer out;
  kEntryFormat.PutHeader(out);
  PutVarint(out, point != nullptr ? 1 : 0);
  if (point != nullptr) PutPoint(out, *point);
  PutPosition(out, run->after);
  PutPosition(out, run->last);
  out.reserve(out.size() + run->packed.size() + sizeof(uint32_t));
  out.append(run->packed.view());
  PutFixed(out, Crc32c(out.view()));
  return out;
}

absl::StatusOr<LogEntry> DecodeEntry(std::string_view bytes, std::string_view name) {
  MR_TRY(kEntryFormat.CheckHeader(bytes, name));
  const std::string_view checked = bytes.substr(0, bytes.size() - sizeof(uint32_t));
  ByteReader in(checked);
  in.Bytes(io::FileFormat::kHeaderBytes);
  if (Crc32c(checked) != Load<uint32_t>(checked.end())) in.Fail();
  LogEntry entry;
  if (in.Varint() != 0) entry.point = ReadPoint(in);
  entry.run.after = ReadPosition(in);
  entry.run.last = ReadPosition(in);
  if (!in.ok()) return absl::DataLossError(Cat(name, " is damaged"));
  entry.run.packed.append(in.rest());
  return entry;
}

absl::StatusOr<LogEntry> FetchEntry(objstore::Bucket& bucket, const EntryId& id,
                                    const objstore::CallContext& context) {
  MR_ASSIGN(const std::string bytes, bucket.Get(id.Key(), context));
  return DecodeEntry(bytes, io::JoinPath(bucket.name(), id.Key()));
}

absl::StatusOr<Point> FetchPoint(objstore::Bucket& bucket, const EntryId& id,
                                 const objstore::CallContext& context) {
  MR_ASSIGN(LogEntry entry, FetchEntry(bucket, id, context));
  if (entry.point) return *std::move(entry.point);
  return absl::DataLossError(Cat(io::JoinPath(bucket.name(), id.Key()), " holds no point"));
}

absl::StatusOr<db::Manifest> FetchManifest(objstore::Bucket& bucket, const EntryId& id,
                                           const objstore::CallContext& context) {
  MR_ASSIGN(const std::string bytes, bucket.Get(id.Key(), context));
  return db::DecodeManifest(bytes, io::JoinPath(bucket.name(), id.Key()));
}

absl::StatusOr<std::vector<EntryId>> ListEntries(objstore::Bucket& bucket, std::string_view prefix,
                                                 size_t count,
                                                 const objstore::CallContext& context) {
  MR_ASSIGN(const auto objects, bucket.ListFirst(prefix, count, context));
  std::vector<EntryId> ids;
  for (const objstore::ObjectInfo& object : objects) {
    if (const std::optional<EntryId> id = EntryId::Parse(object.key)) ids.push_back(*id);
  }
  return ids;
}

}  // namespace millrace::shipping
