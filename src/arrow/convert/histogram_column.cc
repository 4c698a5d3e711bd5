#include "arrow/convert/histogram_column.h"

#include <algorithm>

#include "base/text.h"

namespace millrace::arrow {
namespace {

enum HistogramMember : size_t {
  kSchemaMember,
  kResetHintMember,
  kZeroThresholdMember,
  kSumMember,
  kCustomBoundsMember,
  kSpanMembers,                        // Offsets and lengths, positive and then negative.
  kIntegerMembers = kSpanMembers + 4,  // The count, the zero count, and the two sides' counts.
  kFloatMembers = kIntegerMembers + 4,
};

struct MemberShape {
  std::string_view name;
  ArrowType type;
  bool is_list = false;
};

constexpr ArrowType kMemberInt32 = {ArrowKind::kSigned, 4};
constexpr ArrowType kMemberUint32 = {ArrowKind::kUnsigned, 4};
constexpr ArrowType kMemberUint64 = {ArrowKind::kUnsigned, 8};

constexpr std::array<MemberShape, kHistogramMembers> kMemberShapes = {{
    {"schema", kMemberInt32},
    {"reset_hint", {ArrowKind::kUnsigned, 1}},
    {"zero_threshold", kArrowDouble},
    {"sum", kArrowDouble},
    {"custom_bounds", kArrowDouble, true},
    {"positive_span_offsets", kMemberInt32, true},
    {"positive_span_lengths", kMemberUint32, true},
    {"negative_span_offsets", kMemberInt32, true},
    {"negative_span_lengths", kMemberUint32, true},
    {"count", kMemberUint64},
    {"zero_count", kMemberUint64},
    {"positive_counts", kMemberUint64, true},
    {"negative_counts", kMemberUint64, true},
    {"float_count", kArrowDouble},
    {"float_zero_count", kArrowDouble},
    {"float_positive_counts", kArrowDouble, true},
    {"float_negative_counts", kArrowDouble, true},
}};

bool HasShape(const ArrowField& field, const MemberShape& shape) {
  if (field.index) return false;
  if (!shape.is_list) return field.type == shape.type;
  return field.type.kind == ArrowKind::kList && HasShape(field.children[0], {"", shape.type});
}

}  // namespace

ArrowField HistogramField(std::string_view name) {
  ArrowField field = {std::string(name), {ArrowKind::kStruct}};
  for (const MemberShape& shape : kMemberShapes) {
    ArrowField& member =
        field.children.emplace_back(ArrowField{std::string(shape.name), shape.type});
    if (!shape.is_list) continue;
    member.type = {ArrowKind::kList, 4};
    member.children.push_back({"item", shape.type});
  }
  return field;
}

void HistogramColumnBuilder::PadTo(size_t rows) {
  present_.Append(false, rows - present_.size());
  members_.resize(kHistogramMembers);
  for (size_t i = 0; i < kHistogramMembers; ++i) {
    Member& member = members_[i];
    member.present.Append(false, rows - member.present.size());
    const int width = kMemberShapes[i].type.width;
    if (kMemberShapes[i].is_list) {
      member.offsets.resize(rows + 1, member.values.size() / width);
    } else {
      member.values.resize(rows * width, 0);
    }
  }
}

void HistogramColumnBuilder::Set(size_t row, const Histogram& histogram) {
  PadTo(row);  // Also ends the lists of the row before.
  present_.Append(true);
  const auto put = [this](size_t member, auto value) {
    members_[member].present.Append(true);
    PutFixed(members_[member].values, value);
  };
  const auto put_list = [this](size_t index, const auto& items, auto part) {
    Member& member = members_[index];
    member.present.Append(true);
    for (const auto& item : items) PutFixed(member.values, std::invoke(part, item));
    member.offsets.push_back(member.values.size() / kMemberShapes[index].type.width);
  };
  put(kSchemaMember, histogram.schema);
  put(kResetHintMember, histogram.reset_hint);
  put(kZeroThresholdMember, histogram.zero_threshold);
  put(kSumMember, histogram.sum);
  put_list(kCustomBoundsMember, histogram.custom_bounds, std::identity());
  const size_t counts = histogram.is_float ? kFloatMembers : kIntegerMembers;
  put(counts, histogram.count);
  put(counts + 1, histogram.zero_count);
  for (const size_t side : {0, 1}) {
    const Buckets& buckets = side == 0 ? histogram.positive : histogram.negative;
    put_list(kSpanMembers + 2 * side, buckets.spans, &BucketSpan::offset);
    put_list(kSpanMembers + 2 * side + 1, buckets.spans, &BucketSpan::length);
    put_list(counts + 2 + side, buckets.counts, std::identity());
  }
}

size_t HistogramColumnBuilder::bytes() const {
  size_t bytes = 0;
  for (const Member& member : members_) bytes += member.values.size();
  return bytes;
}

void HistogramColumnBuilder::Describe(size_t rows, ArrayView& array) {
  PadTo(rows);
  present_.Describe(array);
  array.children.assign(kHistogramMembers, {});
  for (size_t i = 0; i < kHistogramMembers; ++i) {
    const Member& member = members_[i];
    ArrayView& child = array.children[i];
    member.present.Describe(child);
    child.values = member.values.data();
    if (!kMemberShapes[i].is_list) continue;
    child.children.push_back(
        {.length = static_cast<size_t>(member.offsets.back()), .values = member.values.data()});
    child.values = reinterpret_cast<const char*>(member.offsets.data());
  }
}

absl::Status HistogramColumnReader::Bind(const ArrowField& field) {
  for (size_t i = 0; i < kHistogramMembers; ++i) {
    const MemberShape& shape = kMemberShapes[i];
    const auto found = std::ranges::find(field.children, shape.name, &ArrowField::name);
    if (found == field.children.end() || !HasShape(*found, shape)) {
      return absl::InvalidArgumentError(
          Cat("column ", Quote(field.name), " needs a member ", Quote(shape.name), " of the type ",
              shape.is_list ? "list of " : "", DescribeType({.type = shape.type})));
    }
    members_[i] = {static_cast<size_t>(found - field.children.begin()), found->type.width};
  }
  if (field.children.size() == kHistogramMembers) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Cat("column ", Quote(field.name), " has members that a histogram does not have"));
}

void HistogramColumnReader::Read(const ArrayView& array, size_t row, Histogram& out) const {
  const auto child = [&](size_t member) -> const ArrayView& {
    return array.children[members_[member].position];
  };
  const auto get = []<typename T>(const ArrayView& from, size_t at, T& value) {
    value = from.IsValid(at) ? from.At<T>(at) : T{};
  };
  // Grows `items` if the list is longer.
  const auto get_list = [&](size_t member, auto& items, auto part) {
    const ArrayView& list = child(member);
    if (!list.IsValid(row)) return;
    const size_t first = list.OffsetAt(row, members_[member].offset_width);
    const size_t size = list.OffsetAt(row + 1, members_[member].offset_width) - first;
    items.resize(std::max(items.size(), size));
    for (size_t i = 0; i < size; ++i) get(list.children[0], first + i, std::invoke(part, items[i]));
  };
  get(child(kSchemaMember), row, out.schema);
  get(child(kResetHintMember), row, out.reset_hint);
  if (out.reset_hint > ResetHint::kGauge) out.reset_hint = ResetHint::kUnknown;
  get(child(kZeroThresholdMember), row, out.zero_threshold);
  get(child(kSumMember), row, out.sum);
  out.custom_bounds.clear();
  get_list(kCustomBoundsMember, out.custom_bounds, std::identity());
  out.is_float = child(kFloatMembers).IsValid(row);
  const size_t counts = out.is_float ? kFloatMembers : kIntegerMembers;
  get(child(counts), row, out.count);
  get(child(counts + 1), row, out.zero_count);
  for (const size_t side : {0, 1}) {
    Buckets& buckets = side == 0 ? out.positive : out.negative;
    buckets.spans.clear();
    buckets.counts.clear();
    get_list(kSpanMembers + 2 * side, buckets.spans, &BucketSpan::offset);
    get_list(kSpanMembers + 2 * side + 1, buckets.spans, &BucketSpan::length);
    get_list(counts + 2 + side, buckets.counts, std::identity());
  }
}

}  // namespace millrace::arrow
