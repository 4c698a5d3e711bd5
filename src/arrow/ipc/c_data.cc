#include "arrow/ipc/c_data.h"

#include <algorithm>
#include <atomic>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "base/text.h"

namespace millrace::arrow {
namespace {

struct CFormat {
  std::string_view text;
  ArrowType type;
};

// A format is matched by its start, and the first match counts.
constexpr CFormat kCFormats[] = {
    {"u", {ArrowKind::kUtf8, 4}},
    {"c", {ArrowKind::kSigned, 1}},
    {"s", {ArrowKind::kSigned, 2}},
    {"g", kArrowDouble},
    {"tsm:UTC", kArrowMilliseconds},
    {"+s", {ArrowKind::kStruct}},
    {"i", {ArrowKind::kSigned, 4}},
    {"l", {ArrowKind::kSigned, 8}},
    {"C", {ArrowKind::kUnsigned, 1}},
    {"S", {ArrowKind::kUnsigned, 2}},
    {"I", {ArrowKind::kUnsigned, 4}},
    {"L", {ArrowKind::kUnsigned, 8}},
    {"e", {ArrowKind::kFloat, 2}},
    {"f", {ArrowKind::kFloat, 4}},
    {"n", {ArrowKind::kNull}},
    {"b", {ArrowKind::kBool}},
    {"U", kArrowLargeUtf8},
    {"vu", kArrowView},
    {"tss:", {ArrowKind::kTimestamp, 8, 0}},
    {"tsm:", kArrowMilliseconds},
    {"tsu:", {ArrowKind::kTimestamp, 8, 6}},
    {"tsn:", {ArrowKind::kTimestamp, 8, 9}},
    {"tdD", {ArrowKind::kDate, 4}},
    {"tdm", {ArrowKind::kDate, 8}},
    {"+l", {ArrowKind::kList, 4}},
    {"+L", {ArrowKind::kList, 8}},
    {"z", OtherArrowType("binary")},
    {"Z", OtherArrowType("large_binary")},
    {"vz", OtherArrowType("binary_view")},
    {"w:", OtherArrowType("fixed_size_binary")},
    {"tt", OtherArrowType("time")},
    {"tD", OtherArrowType("duration")},
    {"ti", OtherArrowType("interval")},
    {"+v", OtherArrowType("list_view")},
    {"+w", OtherArrowType("fixed_size_list")},
    {"+m", OtherArrowType("map")},
    {"+u", OtherArrowType("union")},
    {"+r", OtherArrowType("run_end_encoded")},
};

ArrowType TypeOfCFormat(std::string_view format) {
  if (format.starts_with("d:")) {  // Precision, scale and perhaps bits.
    const std::vector<absl::string_view> parts = absl::StrSplit(ToAbsl(format), ',');
    int scale = 0;
    int bits = 128;
    const bool parsed = parts.size() >= 2 && absl::SimpleAtoi(parts[1], &scale) &&
                        (parts.size() == 2 || absl::SimpleAtoi(parts[2], &bits));
    return DecimalArrowType(parsed ? bits : 0, scale);
  }
  for (const CFormat& known : kCFormats) {
    if (format.starts_with(known.text)) return known.type;
  }
  return OtherArrowType("unknown");
}

ArrowField FieldFromC(const ArrowSchema& schema) {
  ArrowField field = {schema.name != nullptr ? schema.name : "", TypeOfCFormat(schema.format)};
  if (const ArrowSchema* values = schema.dictionary) {
    field.index = std::exchange(field.type, TypeOfCFormat(values->format));
    if (!field.index->is_integer() || values->dictionary != nullptr) {
      field.type = OtherArrowType("dictionary");
    }
    return field;
  }
  field.children.reserve(schema.n_children);
  for (int64_t i = 0; i < schema.n_children; ++i) {
    field.children.push_back(FieldFromC(*schema.children[i]));
  }
  if (field.type.kind == ArrowKind::kList && field.children.size() != 1) {
    field.type = OtherArrowType("list without one type of item");
  }
  return field;
}

bool HasBuffersOf(const ArrowType& type, const ArrowArray& array) {
  if (type.kind == ArrowKind::kNull) return true;
  if (type.kind == ArrowKind::kStruct) return array.n_buffers == 1;
  if (type.kind == ArrowKind::kUtf8View) return array.n_buffers >= 3;
  return array.n_buffers == (type.kind == ArrowKind::kUtf8 ? 3 : 2);
}

void BorrowCBuffers(const ArrowType& type, const ArrowArray& array, ArrayView& view) {
  if (type.kind == ArrowKind::kNull) return;
  const auto buffer = [&array](int64_t i) { return static_cast<const char*>(array.buffers[i]); };
  if (array.null_count != 0) view.validity = buffer(0);
  if (array.n_buffers > 1) view.values = buffer(1);
  if (type.kind == ArrowKind::kUtf8) view.text = buffer(2);
  if (type.kind != ArrowKind::kUtf8View) return;
  // The last buffer holds the sizes of the others.
  for (int64_t i = 2; i + 1 < array.n_buffers; ++i) view.view_text.push_back(buffer(i));
}

// Views `length` rows of `array`, from `first` on. Returns false if it does not fit the field.
bool ArrayFromC(const ArrowField& field, const ArrowArray& array, int64_t first, int64_t length,
                ArrayView& view) {
  const ArrowType& type = field.stored_type();
  if (length < 0 || array.offset < 0 || first + length > array.length ||
      !HasBuffersOf(type, array) || field.index.has_value() != (array.dictionary != nullptr) ||
      array.n_children != static_cast<int64_t>(field.children.size())) {
    return false;
  }
  view.length = length;
  view.offset = array.offset + first;
  BorrowCBuffers(type, array, view);
  if (field.index) {
    return ArrayFromC({.type = field.type}, *array.dictionary, 0, array.dictionary->length,
                      view.children.emplace_back());
  }
  view.children.resize(field.children.size());
  const bool shares_rows = type.kind == ArrowKind::kStruct;
  for (size_t i = 0; i < field.children.size(); ++i) {
    const ArrowArray& child = *array.children[i];
    if (!ArrayFromC(field.children[i], child, shares_rows ? view.offset : 0,
                    shares_rows ? length : child.length, view.children[i])) {
      return false;
    }
  }
  return true;
}

// One allocation, which starts with the number of structures in it that are not yet released.
class CDataBlock {
 public:
  using Users = std::atomic<size_t>;

  explicit CDataBlock(size_t bytes)
      : start_(static_cast<char*>(::operator new(sizeof(Users) + bytes))),
        next_(start_ + sizeof(Users)) {}

  static size_t BytesFor(const ArrowType& type, std::string_view name, const ArrayView& array) {
    size_t bytes = sizeof(ArrowSchema) + sizeof(ArrowArray) + 5 * sizeof(void*);
    for (const std::string_view part : BuffersOf(type, array).parts) bytes += Padded(part.size());
    return bytes + Padded(name.size() + 1);
  }
  static size_t BytesFor(const ArrowField& field, const ArrayView& array) {
    size_t bytes = BytesFor(field.stored_type(), field.name, array);
    if (field.index) return bytes + BytesFor(field.type, "", array.children[0]);
    for (size_t i = 0; i < field.children.size(); ++i) {
      bytes += BytesFor(field.children[i], array.children[i]);
    }
    return bytes;
  }

  void CopyRoot(const ArrowField& field, const ArrayView& view, ArrowSchema& schema,
                ArrowArray& array) {
    Copy(field, view, schema, array);
    schema.flags = 0;
    new (start_) Users(users_);
  }

 private:
  static size_t Padded(size_t bytes) { return (bytes + 7) & ~size_t{7}; }

  template <typename T>
  static void Release(T* node) {
    for (int64_t i = 0; i < node->n_children; ++i) {
      if (T* child = node->children[i]; child->release != nullptr) child->release(child);
    }
    if (T* values = node->dictionary; values != nullptr && values->release != nullptr) {
      values->release(values);
    }
    node->release = nullptr;
    void* block = node->private_data;
    if (--*static_cast<Users*>(block) == 0) ::operator delete(block);
  }

  template <typename T>
  T* Take(size_t count = 1) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer.
    return reinterpret_cast<T*>(std::exchange(next_, next_ + Padded(count * sizeof(T))));
  }

  void CopyNode(const ArrowType& type, std::string_view name, const ArrayView& view,
                ArrowSchema& schema, ArrowArray& array) {
    users_ += 2;
    char* const own_name = Take<char>(name.size() + 1);
    own_name[name.copy(own_name, name.size())] = '\0';
    schema = {.format = std::ranges::find(kCFormats, type, &CFormat::type)->text.data(),
              .name = own_name,
              .flags = ARROW_FLAG_NULLABLE,
              .release = Release<ArrowSchema>,
              .private_data = start_};
    const ArrayBuffers buffers = BuffersOf(type, view);
    array = {.length = static_cast<int64_t>(view.length),
             .null_count = static_cast<int64_t>(view.null_count),
             .n_buffers = static_cast<int64_t>(buffers.count),
             .buffers = Take<const void*>(buffers.count),
             .release = Release<ArrowArray>,
             .private_data = start_};
    for (size_t i = 0; i < buffers.count; ++i) {
      char* const bytes = Take<char>(buffers.parts[i].size());
      buffers.parts[i].copy(bytes, buffers.parts[i].size());
      array.buffers[i] = bytes;
    }
    if (buffers.parts[0].empty()) array.buffers[0] = nullptr;
  }

  void Copy(const ArrowField& field, const ArrayView& view, ArrowSchema& schema,
            ArrowArray& array) {
    CopyNode(field.stored_type(), field.name, view, schema, array);
    if (field.index) {
      schema.dictionary = Take<ArrowSchema>();
      array.dictionary = Take<ArrowArray>();
      return CopyNode(field.type, "", view.children[0], *schema.dictionary, *array.dictionary);
    }
    const size_t count = field.children.size();
    schema.n_children = array.n_children = count;
    schema.children = Take<ArrowSchema*>(count);
    array.children = Take<ArrowArray*>(count);
    for (size_t i = 0; i < count; ++i) {
      schema.children[i] = Take<ArrowSchema>();
      array.children[i] = Take<ArrowArray>();
      Copy(field.children[i], view.children[i], *schema.children[i], *array.children[i]);
    }
  }

  char* start_;
  char* next_;
  size_t users_ = 0;
};

}  // namespace

absl::StatusOr<ArrowField> SchemaFromC(const ArrowSchema& schema) {
  if (schema.release == nullptr) return absl::InvalidArgumentError("the schema is released");
  ArrowField field = FieldFromC(schema);
  if (field.type.kind == ArrowKind::kStruct && !field.index) return field;
  return absl::InvalidArgumentError(
      Cat("a record batch's schema is a struct, but this one is ", DescribeType(field)));
}

absl::StatusOr<ArrayView> BatchFromC(const ArrowField& schema, const ArrowArray& batch) {
  if (batch.release == nullptr) return absl::InvalidArgumentError("a batch is released");
  ArrayView view;
  if (ArrayFromC(schema, batch, 0, batch.length, view)) return view;
  return absl::InvalidArgumentError(
      "a batch does not have the columns, buffers or lengths that its schema needs");
}

void CopyToC(const ArrowField& schema, const ArrayView& batch, ArrowSchema& schema_out,
             ArrowArray& batch_out) {
  CDataBlock(CDataBlock::BytesFor(schema, batch)).CopyRoot(schema, batch, schema_out, batch_out);
}

}  // namespace millrace::arrow
