#include "arrow/ipc/ipc_metadata.h"

#include <ipc_generated.h>

#include "base/text.h"

namespace millrace::arrow {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

constexpr size_t kMaxNameBytes = 16 << 20;

// FlatBuffers reads in place, so it gets a copy that is aligned and that no other process can
// change.
template <typename Root>
absl::StatusOr<const Root*> VerifiedRoot(std::string_view bytes, ByteBuffer& copy) {
  if (bytes.size() < 8 || bytes.size() > kMaxIpcMetadataBytes)
    return BrokenIpc("bad metadata size");
  copy.append(bytes);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(copy.data()), copy.size());
  if (!verifier.VerifyBuffer<Root>(nullptr)) return BrokenIpc("the metadata is damaged");
  return flatbuffers::GetRoot<Root>(copy.data());
}

// The verifier does not check that a vector's items are aligned.
template <typename T, typename Stored>
std::vector<T> CopyOfVector(const flatbuffers::Vector<Stored>* stored) {
  static_assert(sizeof(T) == sizeof(std::remove_pointer_t<Stored>));
  std::vector<T> items(stored == nullptr ? 0 : stored->size());
  if (!items.empty()) std::memcpy(items.data(), stored->Data(), items.size() * sizeof(T));
  return items;
}

ArrowType IntegerTypeOf(const ipc::Int& type) {
  const int bits = type.bits();
  if (bits != 8 && bits != 16 && bits != 32 && bits != 64) return OtherArrowType("unknown integer");
  return {type.is_signed() ? ArrowKind::kSigned : ArrowKind::kUnsigned, bits / 8};
}

ArrowType TypeOfIpcField(const ipc::Field& field) {
  const ArrowType unknown = OtherArrowType("unknown");
  if (field.type() == nullptr || field.type_type() > ipc::Type::MAX) return unknown;
  switch (field.type_type()) {
    case ipc::Type::null:
      return {ArrowKind::kNull};
    case ipc::Type::boolean:
      return {ArrowKind::kBool};
    case ipc::Type::integer:
      return IntegerTypeOf(*field.type_as_integer());
    case ipc::Type::floating: {
      const auto precision = static_cast<uint16_t>(field.type_as_floating()->precision());
      return precision > 2 ? unknown : ArrowType{ArrowKind::kFloat, 2 << precision};
    }
    case ipc::Type::decimal:
      return DecimalArrowType(field.type_as_decimal()->bits(), field.type_as_decimal()->scale());
    case ipc::Type::date:
      return {ArrowKind::kDate, field.type_as_date()->unit() == ipc::DateUnit::Day ? 4 : 8};
    case ipc::Type::timestamp: {
      const auto unit = static_cast<uint16_t>(field.type_as_timestamp()->unit());
      return unit > 3 ? unknown : ArrowType{ArrowKind::kTimestamp, 8, 3 * unit};
    }
    case ipc::Type::utf8:
      return {ArrowKind::kUtf8, 4};
    case ipc::Type::large_utf8:
      return kArrowLargeUtf8;
    case ipc::Type::utf8_view:
      return kArrowView;
    case ipc::Type::list:
      return {ArrowKind::kList, 4};
    case ipc::Type::large_list:
      return {ArrowKind::kList, 8};
    case ipc::Type::record:
      return {ArrowKind::kStruct};
    default:
      return OtherArrowType(ipc::EnumNameType(field.type_type()));
  }
}

// Fields may share their tables and names, so a small message can stand for a huge schema.
class IpcSchemaParser {
 public:
  absl::StatusOr<IpcSchema> Parse(const ipc::Schema* stored) {
    if (stored == nullptr || stored->fields() == nullptr) return BrokenIpc("there is no schema");
    if (stored->endianness() != ipc::Endianness::Little) {
      return absl::InvalidArgumentError("the Arrow data is big-endian, which is not supported");
    }
    IpcSchema schema = {{.type = {ArrowKind::kStruct}}};
    for (const ipc::Field* field : *stored->fields()) {
      MR_TRY(ParseField(*field, schema.root.children.emplace_back()));
      schema.dictionary_ids.push_back(field->dictionary() ? field->dictionary()->id() : 0);
    }
    return schema;
  }

 private:
  absl::Status ParseField(const ipc::Field& stored, ArrowField& field) {
    if (stored.name() != nullptr) field.name = stored.name()->str();
    name_bytes_ += field.name.size();
    if (++fields_ > kMaxIpcFields || name_bytes_ > kMaxNameBytes) {
      return absl::InvalidArgumentError(Cat("the Arrow schema has over ", kMaxIpcFields,
                                            " fields, or over ", kMaxNameBytes, " bytes of names"));
    }
    field.type = TypeOfIpcField(stored);
    if (field.type.kind == ArrowKind::kTimestamp) {
      const flatbuffers::String* zone = stored.type_as_timestamp()->zone();
      field.has_zone = zone != nullptr && zone->size() > 0;
    }
    if (const ipc::DictionaryEncoding* encoding = stored.dictionary()) {
      field.index =
          encoding->index() ? IntegerTypeOf(*encoding->index()) : ArrowType{ArrowKind::kSigned, 4};
      return field.index->is_integer() ? absl::OkStatus() : BrokenIpc("bad dictionary index type");
    }
    const bool is_list = field.type.kind == ArrowKind::kList;
    if (stored.children() != nullptr && (is_list || field.type.kind == ArrowKind::kStruct)) {
      for (const ipc::Field* child : *stored.children()) {
        MR_TRY(ParseField(*child, field.children.emplace_back()));
      }
    }
    if (is_list && field.children.size() != 1) return BrokenIpc("a list needs one type of item");
    return absl::OkStatus();
  }

  size_t fields_ = 0;
  size_t name_bytes_ = 0;
};

absl::Status ParseIpcBatch(const ipc::RecordBatch* batch, IpcMessage& message) {
  if (batch == nullptr) return BrokenIpc("a message is neither a schema, a dictionary nor a batch");
  message.rows = batch->length();
  message.nodes = CopyOfVector<IpcNode>(batch->nodes());
  message.buffers = CopyOfVector<IpcExtent>(batch->buffers());
  message.view_buffer_counts = CopyOfVector<int64_t>(batch->view_buffer_counts());
  if (const ipc::Compression* compression = batch->compression()) {
    if (compression->method() != 0 || static_cast<uint8_t>(compression->codec()) > 1) {
      return BrokenIpc("the compression is neither LZ4 nor zstd");
    }
    message.codec = compression->codec() == ipc::Codec::Zstd ? IpcCodec::kZstd : IpcCodec::kLz4;
  }
  return absl::OkStatus();
}

Offset<ipc::Int> PutIntegerType(const ArrowType& type, FlatBufferBuilder& out) {
  return ipc::CreateInt(out, type.width * 8, type.kind == ArrowKind::kSigned);
}

std::pair<ipc::Type, Offset<void>> PutIpcType(const ArrowType& type, FlatBufferBuilder& out) {
  if (type.is_integer()) return {ipc::Type::integer, PutIntegerType(type, out).Union()};
  if (type == kArrowDouble) {
    return {ipc::Type::floating, ipc::CreateFloat(out, ipc::Precision::Double).Union()};
  }
  if (type == kArrowMilliseconds) {
    return {ipc::Type::timestamp,
            ipc::CreateInstantDirect(out, ipc::TimeUnit::Millisecond, "UTC").Union()};
  }
  const Offset<void> plain = ipc::CreatePlain(out).Union();
  if (type.kind == ArrowKind::kStruct) return {ipc::Type::record, plain};
  if (type.kind == ArrowKind::kList) return {ipc::Type::list, plain};
  MR_CHECK(type.kind == ArrowKind::kUtf8);
  return {type.width == 4 ? ipc::Type::utf8 : ipc::Type::large_utf8, plain};
}

Offset<flatbuffers::Vector<Offset<ipc::Field>>> PutIpcFields(const ArrowField& parent,
                                                             FlatBufferBuilder& out) {
  std::vector<Offset<ipc::Field>> fields;
  for (const ArrowField& field : parent.children) {
    const auto name = out.CreateString(field.name);
    const auto [type, parameters] = PutIpcType(field.type, out);
    Offset<ipc::DictionaryEncoding> encoding;
    if (field.index) {
      encoding =
          ipc::CreateDictionaryEncoding(out, fields.size(), PutIntegerType(*field.index, out));
    }
    const auto children = PutIpcFields(field, out);
    fields.push_back(ipc::CreateField(out, name, true, type, parameters, encoding, children));
  }
  return out.CreateVector(fields);
}

Offset<ipc::Schema> PutIpcSchema(const IpcSchema& schema, FlatBufferBuilder& out) {
  const auto fields = PutIpcFields(schema.root, out);
  std::vector<Offset<ipc::KeyValue>> notes;
  for (const auto& [key, value] : schema.root.notes) {
    const auto stored_key = out.CreateString(key);
    notes.push_back(ipc::CreateKeyValue(out, stored_key, out.CreateString(value)));
  }
  if (notes.empty()) return ipc::CreateSchema(out, ipc::Endianness::Little, fields);
  return ipc::CreateSchema(out, ipc::Endianness::Little, fields, out.CreateVector(notes));
}

template <typename Stored, typename T>
auto PutIpcStructs(const std::vector<T>& items, FlatBufferBuilder& out) {
  static_assert(sizeof(Stored) == sizeof(T));
  Stored* stored = nullptr;
  const auto vector = out.CreateUninitializedVectorOfStructs(items.size(), &stored);
  if (!items.empty())
    std::memcpy(static_cast<void*>(stored), items.data(), items.size() * sizeof(T));
  return vector;
}

void AppendFinished(const FlatBufferBuilder& builder, ByteBuffer& out) {
  out.append({reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()});
}

}  // namespace

absl::Status BrokenIpc(std::string_view cause) {
  return absl::InvalidArgumentError(Cat("not valid Arrow IPC: ", cause));
}

absl::StatusOr<IpcMessage> ParseIpcMessage(std::string_view bytes) {
  ByteBuffer copy;
  MR_ASSIGN(const ipc::Message* stored, VerifiedRoot<ipc::Message>(bytes, copy));
  if (stored->version() != ipc::Version::V4 && stored->version() != ipc::Version::V5) {
    return BrokenIpc("the metadata's version is neither 4 nor 5");
  }
  IpcMessage message = {.body_bytes = stored->body_length()};
  if (const ipc::Schema* schema = stored->header_as_Schema()) {
    message.kind = IpcMessage::Kind::kSchema;
    MR_ASSIGN(message.schema, IpcSchemaParser().Parse(schema));
  } else if (const ipc::DictionaryBatch* dictionary = stored->header_as_DictionaryBatch()) {
    message.kind = IpcMessage::Kind::kDictionary;
    message.dictionary_id = dictionary->id();
    message.is_delta = dictionary->is_delta();
    MR_TRY(ParseIpcBatch(dictionary->data(), message));
  } else {
    MR_TRY(ParseIpcBatch(stored->header_as_RecordBatch(), message));
  }
  return message;
}

absl::StatusOr<IpcFooter> ParseIpcFooter(std::string_view bytes) {
  ByteBuffer copy;
  MR_ASSIGN(const ipc::Footer* stored, VerifiedRoot<ipc::Footer>(bytes, copy));
  MR_ASSIGN(IpcSchema schema, IpcSchemaParser().Parse(stored->schema()));
  return IpcFooter{std::move(schema), CopyOfVector<IpcBlock>(stored->dictionaries()),
                   CopyOfVector<IpcBlock>(stored->batches())};
}

void PutIpcMessage(const IpcMessage& message, ByteBuffer& out) {
  FlatBufferBuilder builder;
  ipc::Header kind = ipc::Header::Schema;
  Offset<void> header;
  if (message.kind == IpcMessage::Kind::kSchema) {
    header = PutIpcSchema(message.schema, builder).Union();
  } else {
    const auto nodes = PutIpcStructs<ipc::Node>(message.nodes, builder);
    const auto buffers = PutIpcStructs<ipc::Extent>(message.buffers, builder);
    const auto batch = ipc::CreateRecordBatch(builder, message.rows, nodes, buffers);
    const bool is_batch = message.kind == IpcMessage::Kind::kBatch;
    kind = is_batch ? ipc::Header::RecordBatch : ipc::Header::DictionaryBatch;
    header = is_batch ? batch.Union()
                      : ipc::CreateDictionaryBatch(builder, message.dictionary_id, batch).Union();
  }
  builder.Finish(ipc::CreateMessage(builder, ipc::Version::V5, kind, header, message.body_bytes));
  AppendFinished(builder, out);
}

void PutIpcFooter(const IpcFooter& footer, ByteBuffer& out) {
  FlatBufferBuilder builder;
  const auto schema = PutIpcSchema(footer.schema, builder);
  const auto dictionaries = PutIpcStructs<ipc::Block>(footer.dictionaries, builder);
  const auto batches = PutIpcStructs<ipc::Block>(footer.batches, builder);
  builder.Finish(ipc::CreateFooter(builder, ipc::Version::V5, schema, dictionaries, batches));
  AppendFinished(builder, out);
}

}  // namespace millrace::arrow
