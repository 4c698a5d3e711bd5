#include "formats/tsdb/prom_meta.h"

#include <random>

#include <simdjson.h>

#include "base/text.h"

namespace millrace::formats {
namespace {

constexpr std::string_view kUlidDigits = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
constexpr size_t kUlidTimeDigits = 10;
constexpr size_t kUlidLength = 26;

enum class MetaField { kRequired, kOptional };

template <typename T>
absl::Status ReadMetaField(simdjson::dom::element root, std::string_view pointer, MetaField kind,
                           T& out) {
  simdjson::dom::element value;
  const simdjson::error_code found = root.at_pointer(pointer).get(value);
  if (found == simdjson::NO_SUCH_FIELD || (found == simdjson::SUCCESS && value.is_null())) {
    if (kind == MetaField::kOptional) return absl::OkStatus();
    return absl::DataLossError(Cat(pointer.substr(1), " is missing"));
  }
  if (found == simdjson::SUCCESS && value.get(out) == simdjson::SUCCESS) return absl::OkStatus();
  return absl::DataLossError(Cat(pointer.substr(1), " has the wrong type"));
}

absl::Status ReadExternalLabels(simdjson::dom::element root, LabelMap& out) {
  simdjson::dom::element labels;
  if (root.at_pointer("/thanos/labels").get(labels) != simdjson::SUCCESS || labels.is_null()) {
    return absl::OkStatus();
  }
  simdjson::dom::object pairs;
  if (labels.get(pairs) != simdjson::SUCCESS) {
    return absl::DataLossError("thanos/labels has the wrong type");
  }
  for (const auto [name, value] : pairs) {
    std::string_view text;
    if (value.get(text) != simdjson::SUCCESS) {
      return absl::DataLossError(Cat("the external label ", Quote(name), " is no string"));
    }
    out.insert_or_assign(std::string(name), text);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PromBlockMeta> ParsePromBlockMeta(std::string_view json) {
  using enum MetaField;
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  if (const simdjson::error_code error = parser.parse(json.data(), json.size()).get(root)) {
    return absl::DataLossError(Cat("not JSON: ", simdjson::error_message(error)));
  }
  int64_t version = 0;
  MR_TRY(ReadMetaField(root, "/version", kRequired, version));
  if (version != 1) {
    return absl::FailedPreconditionError(Cat("version ", version, " is unknown"));
  }
  PromBlockMeta meta;
  std::string_view ulid;
  MR_TRY(ReadMetaField(root, "/ulid", kRequired, ulid));
  if (!IsUlid(ulid)) return absl::DataLossError(Cat(Quote(ulid.substr(0, 64)), " is no ULID"));
  meta.ulid = ulid;
  MR_TRY(ReadMetaField(root, "/minTime", kRequired, meta.range.min));
  MR_TRY(ReadMetaField(root, "/maxTime", kRequired, meta.range.max));
  meta.range.max = SaturatingAdd(meta.range.max, -1);
  MR_TRY(ReadMetaField(root, "/stats/numSeries", kOptional, meta.series));
  MR_TRY(ReadMetaField(root, "/stats/numChunks", kOptional, meta.chunks));
  MR_TRY(ReadMetaField(root, "/stats/numSamples", kOptional, meta.samples));
  MR_TRY(ReadMetaField(root, "/compaction/deletable", kOptional, meta.deletable));
  MR_TRY(ReadMetaField(root, "/thanos/downsample/resolution", kOptional, meta.resolution_ms));
  MR_TRY(ReadExternalLabels(root, meta.external_labels));
  if (simdjson::dom::array hints;
      root.at_pointer("/compaction/hints").get(hints) == simdjson::SUCCESS) {
    // Every hint so far says which part of the head a block was made from.
    meta.is_beside_head = hints.size() > 0;
  }
  return meta;
}

std::string FormatPromBlockMeta(const PromBlockMeta& meta) {
  return Cat("{\n\t\"ulid\": ", Quote(meta.ulid), ",\n\t\"minTime\": ", meta.range.min,
             ",\n\t\"maxTime\": ", meta.range.max + 1,
             ",\n\t\"stats\": {\"numSamples\": ", meta.samples, ", \"numSeries\": ", meta.series,
             ", \"numChunks\": ", meta.chunks,
             "},\n\t\"compaction\": {\"level\": 1, \"sources\": [", Quote(meta.ulid),
             "]},\n\t\"version\": 1\n}\n");
}

std::string NewUlid(int64_t now_ms) {
  std::random_device random;
  const uint64_t time = static_cast<uint64_t>(now_ms) % (uint64_t{1} << 48);
  std::string ulid;
  for (size_t i = kUlidTimeDigits; i-- > 0;) ulid += kUlidDigits[(time >> (5 * i)) % 32];
  while (ulid.size() < kUlidLength) ulid += kUlidDigits[random() % 32];
  return ulid;
}

bool IsUlid(std::string_view text) {
  return text.size() == kUlidLength && text[0] <= '7' &&
         text.find_first_not_of(kUlidDigits) == std::string_view::npos;
}

}  // namespace millrace::formats
